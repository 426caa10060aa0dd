// Package setting checks the kinds of value that several configurations have.
package setting

import (
	"fmt"
	"strings"
	"time"
)

// TooShort reports whether a duration that is set is negative, or lacks its unit.
func TooShort(d time.Duration) bool { return d != 0 && d < time.Millisecond }

// NoUnit is the error for the named duration, when it is TooShort.
func NoUnit(name string) error {
	return fmt.Errorf("%s is under a millisecond: give it a unit, as in 30*time.Second", name)
}

// CheckEnv checks the entries of a field named Env. It quotes none, as they hold secrets.
func CheckEnv(env []string) error {
	for i, entry := range env {
		if strings.Index(entry, "=") < 1 {
			return fmt.Errorf("entry %d of Env is not KEY=value", i)
		}
	}
	return nil
}
