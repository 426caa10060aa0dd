package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	openai "github.com/sashabaranov/go-openai"
)

const (
	firstBackoff  = time.Second
	maxBackoff    = 30 * time.Second
	maxRetryAfter = 2 * time.Minute // a longer wait is the caller's decision
)

// backoff returns how long to wait after so many tries, and false if the
// provider asks for more than is worth waiting.
func backoff(tries int, h http.Header) (time.Duration, bool) {
	ceiling := min(firstBackoff<<min(tries-1, 10), maxBackoff)
	jitter := rand.N(ceiling / 2) //nolint:gosec // spreads retries; no secret
	asked := retryAfter(h)
	return max(asked, ceiling/2) + jitter, asked <= maxRetryAfter
}

func retryAfter(h http.Header) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e6) * float64(time.Second))
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}

// passing reports whether the same request may succeed later. Once a
// connection was made, an error of no known kind is that connection's:
// net/http does not export those of HTTP/2.
func passing(err error, connected bool) bool {
	if e, ok := errors.AsType[*openai.RequestError](err); ok {
		return passingStatus(e.HTTPStatusCode)
	}
	if e, ok := errors.AsType[*openai.APIError](err); ok {
		return passingReport(e)
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return !e.IsNotFound
	}
	_, syntax := errors.AsType[*json.SyntaxError](err)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	if syntax || mistyped || errors.Is(err, ErrTooLarge) || errors.Is(err, ErrNoChoices) {
		return false
	}
	_, network := errors.AsType[*net.OpError](err)
	return connected || network || errors.Is(err, ErrStalled) || errors.Is(err, ErrIncomplete) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func passingStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status/100 == 5
}

func passingReport(e *openai.APIError) bool {
	code := fmt.Sprint(e.Code)
	if code == "insufficient_quota" { // OpenAI's 429 for an empty account
		return false
	}
	if e.HTTPStatusCode >= http.StatusBadRequest {
		return passingStatus(e.HTTPStatusCode)
	}
	// An error inside a successful response has only its body to go by.
	if status, err := strconv.Atoi(code); err == nil {
		return passingStatus(status)
	}
	return passingKinds[e.Type] || passingKinds[code]
}

var passingKinds = map[string]bool{
	"server_error": true, "internal_error": true, "overloaded_error": true, "service_unavailable_error": true,
	"rate_limit_error": true, "rate_limit_exceeded": true,
}
