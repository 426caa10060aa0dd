package shape

import (
	"bytes"
	"encoding/base64"
	"unicode"
	"unicode/utf8"
)

// sample is how much of a value is read to judge it.
const sample = 128

// A span is where a credential lies in a text. The zero span is none.
type span struct{ from, to int }

func (s span) found() bool { return s.to > 0 }

func (s span) join(other span) span {
	if !s.found() {
		return other
	}
	return span{min(s.from, other.from), max(s.to, other.to)}
}

// findSecret returns the credential that starts at s[i] or is announced there.
func findSecret(s []byte, i int) span {
	for _, r := range rulesByFirstByte[s[i]] {
		if hasPrefix(s[i:], r.prefix) {
			if found := r.find(s, i, i+len(r.prefix)); found.found() {
				return found
			}
		}
	}
	return span{}
}

func hasPrefix(s []byte, prefix string) bool {
	return len(s) >= len(prefix) && string(s[:len(prefix)]) == prefix
}

// runOf returns the span from s[from] to the end of the run at s[i], less any
// full stop that ends the sentence.
func runOf(set *charset, s []byte, from, i int) span {
	return span{from, from + len(bytes.TrimRight(s[from:set.skip(s, i, len(s))], "."))}
}

// A token is a credential that is a prefix and a run of certain bytes.
type token struct {
	body       *charset
	least      int  // the shortest body
	exact      bool // it is a word of just that length
	word       bool // the prefix must start a word
	random     bool // the body must look random
	solid      bool // the body must hold a long run of letters and digits
	keepPrefix bool
}

func (t token) find(s []byte, from, to int) span {
	body := s[to:t.body.skip(s, to, sample)]
	switch {
	case len(body) < t.least,
		t.exact && (len(body) > t.least || lowers.skip(s, to+t.least, 1) > to+t.least),
		(t.word || t.exact && alnum[s[from]]) && !startsWord(s, from),
		t.random && !looksRandom(body),
		t.solid && !isSolid(body):
		return span{}
	case t.keepPrefix:
		from = to
	}
	return runOf(t.body, s, from, to)
}

// startsWord counts \n, \u003d, %3D and a terminal's colour code as gaps.
func startsWord(s []byte, i int) bool {
	if i == 0 || !alnum[s[i-1]] {
		return true
	}
	before := func(n int, prefix string) bool { return i >= n && hasPrefix(s[i-n:], prefix) }
	return before(2, `\`) || before(6, `\u`) || before(3, "%") ||
		s[i-1] == 'm' && bytes.HasSuffix(bytes.TrimRight(s[max(0, i-sample):i-1], digitChars+";"), []byte("["))
}

// looksRandom tells generated text from words and identifiers.
func looksRandom(s []byte) bool {
	var numerals, mixes, humps int
	for i, c := range s {
		if digits[c] {
			numerals++
		}
		switch {
		case i == 0:
		case digits[c] && letters[s[i-1]], letters[c] && digits[s[i-1]]:
			mixes++
		case uppers[c] && lowers[s[i-1]]:
			humps++
		}
	}
	return numerals >= 4 || mixes >= 3 || humps >= 4 && 5*(humps+mixes) >= len(s)
}

// isSolid tells a key from a name such as sk-learn-pipeline-2024-final.
func isSolid(s []byte) bool {
	const longestWord = 15
	for i := 0; i < len(s); i++ {
		end := alnum.skip(s, i, len(s))
		if end-i > longestWord || end-i > longestWord/2 && looksRandom(s[i:end]) && digits.skip(s, i, len(s)) < end {
			return true
		}
		i = end
	}
	return false
}

// findJWT wants three parts, since a page cursor is often base64 of JSON too.
func findJWT(s []byte, from, to int) span {
	const shortestHeader = 19 // {"alg":"none"}
	end := dotted.skip(s, to, lookahead/2)
	dots := bytes.Count(bytes.TrimRight(s[to:end], "."), []byte("."))
	long := end-to == lookahead/2
	if from > 0 && s[from-1] == '.' {
		dots++ // the header was too long to judge
	}
	if base64URL.skip(s, from, shortestHeader)-from < shortestHeader || dots == 0 || dots == 1 && !long {
		return span{}
	}
	return runOf(dotted, s, from, to)
}

// findPrivateKey follows the lines of base64, whatever lies between them (line
// numbers, quotes, escapes), since the END line may be missing.
func findPrivateKey(s []byte, from, to int) span {
	const dashes, widestGap = "-----", 200
	kind, _, ok := bytes.Cut(s[to:min(len(s), to+sample)], []byte(dashes))
	if !ok || !bytes.Contains(kind, []byte("PRIVATE KEY")) {
		return span{}
	}
	var key span
	to += len(kind) + len(dashes)
	for i := to; i < min(len(s), max(to, key.to)+widestGap); i++ {
		if hasPrefix(s[i:], dashes+"END ") {
			kind, _, ok := bytes.Cut(s[i+len(dashes):min(len(s), i+sample)], []byte(dashes))
			if key.found() && ok {
				key.to = i + len(kind) + 2*len(dashes)
			}
			break
		}
		if end := base64Std.skip(s, i, len(s)); end > i {
			if end-i >= 40 || end-i >= 16 && looksRandom(s[i:end]) {
				key = span{from, end}
			}
			i = end - 1
		}
	}
	return key
}

// findURLPassword also takes a password in which / ? # or @ was left unescaped.
func findURLPassword(s []byte, _, to int) span {
	s = s[:min(len(s), to+lookahead/2)]
	colon := bytes.IndexByte(s[to:userinfo.skip(s, to, sample)], ':')
	if colon < 0 {
		return span{}
	}
	from, end := to+colon+1, 0
	if port := digits.skip(s, from, len("65535")); port > from && port < len(s) && bytes.ContainsAny(s[port:port+1], "/?#,;)") {
		return span{}
	}
	for i := from; i < len(s); i++ {
		c := s[i]
		if c == '@' {
			end = i
		} else if !userinfo[c] && (end > 0 || c != '/' && c != '?' && c != '#' && c < utf8.RuneSelf) {
			break
		}
	}
	if end <= from || isPlaceholder(s[from:end]) {
		return span{}
	}
	return span{from, end}
}

// isPlaceholder knows ${NAME}, $NAME, {name}, %s and ***.
func isPlaceholder(s []byte) bool {
	return hasPrefix(s, "${") || s[0] == '{' && bytes.IndexByte(s, '}') > 0 || string(s) == "%s" ||
		len(bytes.Trim(s, "*")) == 0 || s[0] == '$' && len(bytes.Trim(s[1:], upperChars+"_")) == 0
}

func findBearer(s []byte, _, to int) span {
	value := s[to:token68.skip(s, to, sample)]
	if len(value) >= 12 && looksRandom(value) || alnum.skip(value, 0, sample) >= 24 {
		return runOf(token68, s, to, to)
	}
	return span{}
}

// findBasic wants base64 of a printable user:password.
func findBasic(s []byte, _, to int) span {
	value := bytes.TrimRight(s[to:base64Std.skip(s, to, sample)], "=")
	pair, err := base64.RawStdEncoding.AppendDecode(make([]byte, 0, sample), value)
	if err != nil || len(pair) < len("ab:c") || bytes.IndexByte(pair, ':') < 0 ||
		len(value) < sample && !utf8.Valid(pair) || bytes.ContainsFunc(pair, unicode.IsControl) {
		return span{}
	}
	return runOf(base64Std, s, to, to)
}

// findLabelled finds the value in name=value, name: value and "name":"value".
func findLabelled(s []byte, _, to int) span {
	i := padding.skip(s, to, sample/4)
	if i == len(s) || s[i] != ':' && s[i] != '=' {
		return span{}
	}
	l := labelOf(s[:to])
	if l == nil {
		return span{}
	}
	return l.value(s, padding.skip(s, i+1, sample/4))
}

// labelOf returns the label that name ends in, in any case and with any
// separators, or nil.
func labelOf(name []byte) *label {
	var folded [16]byte
	at := len(folded)
	for i := len(name) - 1; i >= max(0, len(name)-2*len(folded)) && at > 0; i-- {
		if c := name[i]; c != '_' && c != '-' && c != ' ' {
			at--
			folded[at] = c | ('a' - 'A')
		}
	}
	for i := range labels {
		if l := &labels[i]; string(folded[len(folded)-len(l.name):]) == l.name {
			return l
		}
	}
	return nil
}

// value returns the credential at s[i], unless that looks like code or words.
func (l *label) value(s []byte, i int) span {
	if end := letters.skip(s, i, len("Negotiate")); l.scheme && hasPrefix(s[end:], " ") {
		i = end + 1
	}
	end := l.body.skip(s, i, sample)
	if end-i < l.least || !looksRandom(s[i:end]) || hasPrefix(s[end:], "(") {
		return span{}
	}
	return runOf(l.body, s, i, i)
}
