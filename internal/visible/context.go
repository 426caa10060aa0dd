package visible

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	nonJoiner  = '\u200C'
	joiner     = '\u200D'
	textStyle  = '\uFE0E'
	emojiStyle = '\uFE0F'
	keycap     = '\u20E3'
	blackFlag  = '\U0001F3F4'
)

// joining holds the scripts whose spelling uses the joiner and non-joiner.
var joining = []*unicode.RangeTable{
	unicode.Arabic, unicode.Syriac, unicode.Nko, unicode.Mongolian, unicode.Devanagari, unicode.Bengali,
	unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya, unicode.Tamil, unicode.Telugu, unicode.Kannada,
	unicode.Malayalam, unicode.Sinhala, unicode.Myanmar, unicode.Khmer,
}

// belongs reports whether the hidden character r does its ordinary job between
// before and after. Each needs a visible base, so a run of them never belongs.
func belongs(before string, r rune, after string) bool {
	prev, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	switch r {
	case emojiStyle, textStyle:
		return isEmoji(prev) || next == keycap && strings.ContainsRune("0123456789#*", prev)
	case joiner, nonJoiner:
		base, _ := utf8.DecodeLastRuneInString(strings.TrimSuffix(before, string(emojiStyle)))
		return r == joiner && isEmoji(base) && isEmoji(next) ||
			!hidden(prev) && unicode.In(prev, joining...) && !unicode.IsDigit(prev)
	case '\u180B', '\u180C', '\u180D', '\u180E', '\u180F':
		return unicode.IsLetter(prev) && unicode.Is(unicode.Mongolian, prev)
	}
	// Japanese names choose a glyph with one of the first ideographic selectors.
	return 0xE0100 <= r && r <= 0xE0103 && unicode.Is(unicode.Han, prev)
}

// isEmoji errs towards other symbols, since Go has no table of emoji.
func isEmoji(r rune) bool {
	return 0x1F000 <= r && r <= 0x1FAFF || strings.ContainsRune("‼⁉ℹ↔⤴⤵◻◼◽◾〰〽", r) ||
		r != utf8.RuneError && unicode.Is(unicode.So, r) && !hidden(r)
}

// flagTags returns the length of the tag characters that s starts with, if they
// make a black flag that of England, Scotland or Wales. Any others could spell
// a message.
func flagTags(s string) int {
	for _, tags := range regionalFlags {
		if strings.HasPrefix(s, tags) {
			return len(tags)
		}
	}
	return 0
}

var regionalFlags = []string{asTags("gbeng"), asTags("gbsct"), asTags("gbwls")}

func asTags(region string) string {
	const firstTag, cancelTag = 0xE0000, "\U000E007F"
	return strings.Map(func(r rune) rune { return firstTag + r }, region) + cancelTag
}
