// Package seeded makes the property tests of a package that imports it repeatable.
// To explore, run them with -rapid.seed=0, which picks a seed at random.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // it declares the flag
)

func init() {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
}
