package wire

import "time"

// The tests are outside the package, because the fake provider's package imports this one.

const (
	MaxBody    = maxBody
	MaxBackoff = maxBackoff
)

var (
	Backoff    = backoff
	Passing    = passing
	RetryAfter = retryAfter
	Rewrite    = rewrite
)

func Mend(body []byte) ([]byte, error) { return new(mender).mend(body) }

func QueueLimit(o FetchOptions, stream bool) time.Duration { return newWatch(o, stream).queue }
