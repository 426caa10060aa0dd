package gatetest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// An exchange is an accepted request and the step that answers it.
type exchange struct {
	Step
	req *request
}

func (e exchange) play(ctx context.Context, w http.ResponseWriter) {
	if e.Status != 0 {
		if e.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int((e.RetryAfter+time.Second-1)/time.Second)))
		}
		sendError(w, e.Status, "scripted failure: "+http.StatusText(e.Status))
		return
	}
	if e.Fault == Hang {
		<-ctx.Done()
		return
	}

	send := func(text string) {
		// A client that has left shows in ctx, so errors need no handling here.
		_, _ = fmt.Fprint(w, text)
		_ = http.NewResponseController(w).Flush()
	}
	contentType, keepAlive := "application/json", "\n"
	if e.req.Stream {
		contentType, keepAlive = "text/event-stream", ": keep-alive\n\n"
	}
	w.Header().Set("Content-Type", contentType)
	send("")
	for range e.KeepAlives {
		send(keepAlive)
		select {
		case <-time.After(e.Pause):
		case <-ctx.Done():
			return
		}
	}
	for _, part := range e.parts() {
		send(part)
	}
	switch e.Fault {
	case Stall:
		<-ctx.Done()
	case Cut:
		panic(http.ErrAbortHandler)
	}
}

// parts returns what is sent of the reply, up to the fault if there is one.
func (e exchange) parts() []string {
	failure := errorBody(http.StatusInternalServerError, "scripted failure under status 200")
	if !e.req.Stream {
		switch body := encode(e.plain()); {
		case e.Fault == 0:
			return []string{body}
		case e.Fault == ErrorBody:
			return []string{encode(failure)}
		case e.After > 0:
			return []string{body[:len(body)/2]}
		}
		return nil
	}

	chunks, ending := e.stream()
	if e.Fault == 0 {
		chunks = append(chunks, ending...)
	} else {
		chunks = chunks[:min(max(e.After, 0), len(chunks))]
	}
	if e.Fault == ErrorBody {
		chunks = append(chunks, failure)
	}
	var events []string
	for _, c := range chunks {
		events = append(events, "data: "+encode(c)+"\n\n")
	}
	if e.Fault == 0 {
		events = append(events, "data: [DONE]\n\n")
	}
	return events
}

func sendError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(errorBody(status, message)) // fails only if the client has left
}

func errorBody(status int, message string) object {
	kind := "invalid_request_error"
	if status == http.StatusTooManyRequests {
		kind = "rate_limit_error"
	} else if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": message, "type": kind, "param": nil, "code": kind}}
}

func encode(o object) string {
	text, err := json.Marshal(o)
	if err != nil {
		panic(err) // objects hold only plain data
	}
	return string(text)
}
