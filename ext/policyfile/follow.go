package policyfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/yamlfile"
)

// FollowConfig says which Gate follows which file.
type FollowConfig struct {
	// Path, Gate and the Gate's Registry are required.
	Path     string
	Gate     *toolgate.Gate
	Registry *toolgate.Registry
	// Amend may add the host's own rules to each version of the file. Without
	// it, the file is the whole policy.
	Amend func(*toolgate.PolicyConfig)
	// Report is told once of each change to the file: with nil if the new
	// policy is in force, and otherwise with why the old one still is. The
	// default logs to [slog.Default].
	Report func(error)
	// Interval is how often the file is read. A change counts once two reads
	// agree. The default is 1 second.
	Interval time.Duration
}

// Follow puts a policy file in force on a Gate, or returns why it cannot. It
// then returns, and keeps the Gate up with the file until ctx ends. A file
// that is bad or gone leaves the last good policy in force.
//
// The file's last line must be "...", YAML's end marker. Without it, a file
// that was cut short before its deny rules would look like a whole one.
func Follow(ctx context.Context, c FollowConfig) error {
	if c.Gate == nil || c.Interval < 0 {
		return errors.New("policyfile: Follow needs a Gate, and an Interval that is not negative")
	}
	if c.Report == nil {
		c.Report = func(err error) {
			if err != nil {
				slog.ErrorContext(ctx, "toolgate: policy file refused; the old policy stays in force", "path", c.Path, "error", err)
			} else {
				slog.InfoContext(ctx, "toolgate: policy file reloaded", "path", c.Path)
			}
		}
	}
	first := c.read()
	if err := c.apply(first); err != nil {
		return err
	}
	go c.follow(ctx, first)
	return nil
}

// A reading is the file at one moment. Contents are compared, as size and
// time can stay the same through an edit or the swap of a symbolic link.
type reading struct {
	text []byte
	err  error
}

func (c FollowConfig) read() reading {
	text, err := readFile(c.Path)
	return reading{text, err}
}

func (r reading) equal(other reading) bool {
	return (r.err == nil) == (other.err == nil) && bytes.Equal(r.text, other.text)
}

func (c FollowConfig) follow(ctx context.Context, handled reading) {
	for previous := handled; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(cmp.Or(c.Interval, time.Second)):
		}
		now := c.read()
		if now.equal(previous) && !now.equal(handled) {
			handled = now
			c.Report(invoke.Safely(func() error { return c.apply(now) }))
		}
		previous = now
	}
}

func (c FollowConfig) apply(r reading) error {
	if r.err != nil {
		return r.err
	}
	file := yamlfile.Parse(c.Path, r.text)
	if file.Root().Present() && !file.Ended() {
		return &Error{[]Problem{{File: c.Path, Message: "the file may be cut short", Suggestion: `if it is whole, end it with a line "..."`}}}
	}
	config, err := compile(file, c.Registry)
	if err != nil {
		return err
	}
	if c.Amend != nil {
		c.Amend(&config)
	}
	policy, err := toolgate.NewPolicy(config)
	if err != nil {
		return err
	}
	return c.Gate.SetPolicy(policy)
}
