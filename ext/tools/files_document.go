package tools

import (
	"bytes"
	"io/fs"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// A document is a file's text as a model works on it, without a byte order
// mark or CRLF, and what is needed to save it as it was.
type document struct {
	text     string
	encoding encoding.Encoding
	crlf     bool        // every line ends so; mixed endings stay in the text
	info     fs.FileInfo // nil if the file is yet to be made
}

var byteOrderMarks = map[string]encoding.Encoding{
	"\xEF\xBB\xBF": unicode.UTF8BOM,
	"\xFF\xFE":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xFE\xFF":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

func decode(data []byte, info fs.FileInfo) (document, error) {
	doc := document{encoding: unicode.UTF8, info: info}
	for mark, enc := range byteOrderMarks {
		if bytes.HasPrefix(data, []byte(mark)) {
			doc.encoding = enc
		}
	}
	text, err := doc.encoding.NewDecoder().String(string(data))
	lines := strings.Count(text, "\n")
	doc.crlf = lines > 0 && lines == strings.Count(text, "\r\n")
	doc.text = doc.plain(text)

	// What would not be saved as the same bytes has not been understood.
	again, _ := doc.encode(doc.text)
	if err != nil || strings.ContainsRune(text, 0) || !bytes.Equal(again, data) {
		return document{}, refuse("The file is not text in UTF-8, or in UTF-16 with a byte order mark.")
	}
	return doc, nil
}

// plain gives text the line endings of d.text.
func (d document) plain(text string) string {
	if d.crlf {
		return strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text
}

// encode returns text in the form in which d was saved.
func (d document) encode(text string) ([]byte, error) {
	if d.crlf {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return d.encoding.NewEncoder().Bytes([]byte(text))
}
