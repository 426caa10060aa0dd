package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"

	"github.com/toolgate/toolgate/internal/loop"
)

// The records of format 1:
//
//	meta                           format and digest key
//	halts                          rewritten with each change to halt/
//	halt/<scope>                   a Halt in force
//	h/<session>                    head
//	w/<session>                    a listing: it may have an open turn or deferred calls
//	r/<session>                    who is continuing its Run, or that somebody should
//	s/<session>/c/<signature>      memo: what is known of identical calls
//	s/<session>/t/<turn>           a stored turn, as it was first written
//	s/<session>/t/<turn>/<n>       the later State of one of its calls
//	s/<session>/v/<slot>           trusted text
//	s/<session>/a/<approval>       marks an approval as this session's
//	s/<session>/deferred           calls that wait while the chat goes on
//	s/<session>/run                the request of a paused Run
//	a/<tenant>/<approval>          an Approval; the newest sorts first
//	i/<tenant>/<audience>/<order>  a pending approval; the first to expire sorts first
//	p/<tenant>/<user>              the user's pending approvals
//	q/<quota>/<scope>              what a quota has counted
//	u/<tenant>/<call>              a call whose outcome is unknown
const (
	metaKey       = "meta"
	haltsKey      = "halts"
	haltPrefix    = "halt/"
	headPrefix    = "h/"
	ownPrefix     = "s/"
	waitingPrefix = "w/"
	leasePrefix   = "r/"
	quotaPrefix   = "q/"
)

// segment makes any text one short part of a key.
func segment(text string) string {
	if len(text) > 64 {
		return "#" + digest(text)
	}
	return url.PathEscape(text)
}

// digest hashes a list of strings, none of which can run into the next.
func digest(parts ...string) string {
	var text []byte
	for _, part := range parts {
		text = append(append(strconv.AppendInt(text, int64(len(part)), 10), ':'), part...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// sessionKeys is a session's segment, and names its records.
type sessionKeys string

func (s sessionKeys) head() string              { return headPrefix + string(s) }
func (s sessionKeys) waiting() string           { return waitingPrefix + string(s) }
func (s sessionKeys) lease() string             { return leasePrefix + string(s) }
func (s sessionKeys) all() string               { return ownPrefix + string(s) + "/" }
func (s sessionKeys) turn(key string) string    { return ownPrefix + string(s) + "/t/" + key }
func (s sessionKeys) approval(id string) string { return s.all() + "a/" + id }
func (s sessionKeys) deferred() string          { return s.all() + "deferred" }
func (s sessionKeys) run() string               { return s.all() + "run" }

func (s sessionKeys) slot(key string, n int) string { return s.turn(key) + "/" + strconv.Itoa(n) }

func (s sessionKeys) memo(sig loop.Signature) string {
	var text [40]byte
	hex.Encode(text[:], sig[:20])
	return ownPrefix + string(s) + "/c/" + string(text[:])
}

func (s sessionKeys) source(p pool, n int) string {
	return ownPrefix + string(s) + "/v/" + strconv.Itoa(int(p)*poolSlots+n%poolSlots)
}

func approvalKey(tenant, id string) string { return "a/" + segment(tenant) + "/" + segment(id) }
func unknownKey(tenant, id string) string  { return "u/" + segment(tenant) + "/" + segment(id) }

func inboxPrefix(tenant, audience string) string {
	return "i/" + segment(tenant) + "/" + segment(audience) + "/"
}
