package catalog

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read reads a catalogue in UTF-8 or, with a byte order mark, UTF-16. Its
// errors start with name. It does not compile the tools' schemas.
func Read(name string, text []byte) (File, error) {
	const fix = "write it with Registry.Catalog"
	var file File
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	switch {
	case file.Version > Version: // first, as a newer format need not fit File
		return File{}, fmt.Errorf("%s: the catalogue has version %d, and this release reads up to %d: upgrade toolgate", name, file.Version, Version)
	case err != nil:
		return File{}, fmt.Errorf("%s: not a tool catalogue (%s): %w", name, fix, err)
	case file.Version < 1 || file.Tools == nil:
		return File{}, fmt.Errorf(`%s: not a tool catalogue (%s): it needs "version" and "tools"`, name, fix)
	}
	slices.SortFunc(file.Tools, func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	for i, t := range file.Tools {
		switch {
		case t.Name == "":
			return File{}, fmt.Errorf("%s: a tool has no name", name)
		case i > 0 && t.Name == file.Tools[i-1].Name:
			return File{}, fmt.Errorf("%s: tool %q is listed twice", name, t.Name)
		}
		file.Tools[i].Risk = strings.ToLower(t.Risk)
		if !slices.Contains([]string{"read", "write", "destructive"}, file.Tools[i].Risk) {
			return File{}, fmt.Errorf("%s: tool %q has the risk %q: use read, write or destructive", name, t.Name, t.Risk)
		}
	}
	return file, nil
}
