package auditlog

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate"
)

// The fixture has a closed chain in three files, and one whose writer was
// killed in the middle of a line. It is never written again.
const format1 = "testdata/format1"

var fullEvent = toolgate.Event{
	Time: time.Date(2000, 1, 1, 0, 1, 0, 5, time.UTC), Kind: toolgate.EventAdmin,
	Tenant: "acme", Agent: "support", User: "customer", Session: "s1", Turn: "t1", CallID: "full", Tool: "refund", Risk: "write",
	Digest: "d1", Args: map[string]string{"/amount": "250"}, Repairs: []string{"r1"}, Decision: "require_approval",
	Rule: "large", Policy: "p1", Approval: "a1", Code: toolgate.CodeOK, Duration: time.Minute, Tokens: 30,
	Action: "approve", Actor: "manager", Status: toolgate.StatusApproved,
}

// fixture returns the checked-in log, its file names in order, and the options that it verifies under.
func fixture(t require.TestingT) (files, []string, Options) {
	heads, err := os.ReadFile(filepath.Join(format1, "heads"))
	require.NoError(t, err)
	f := load(t, format1)
	return f, slices.Sorted(maps.Keys(f)), Options{Key: testKey, Heads: string(heads)}
}

func TestFormat1StillVerifies(t *testing.T) {
	_, _, options := fixture(t)
	report := verify(t, format1, options)
	assert.Equal(t, strings.TrimSpace(options.Heads), report.Heads)
	require.Len(t, report.Chains, 2)
	assert.Equal(t, []Chain{
		{ID: report.Chains[0].ID, Files: 3, Events: 5, Closed: true},
		{ID: report.Chains[1].ID, Files: 1, Events: 2, Torn: true},
	}, report.Chains)
	assert.Equal(t, []string{"0", "1", "2", "3", "4", "5", "full"}, callIDs(t, format1))
	for r, err := range Records(format1) {
		require.NoError(t, err)
		if r.CallID == "full" {
			assert.Equal(t, fullEvent, r.Event)
		}
	}
}

func TestVerifyNamesTheFirstFault(t *testing.T) {
	_, n, _ := fixture(t)
	replace := func(name string, line int, old, with string) func(files, *Options) {
		return func(f files, _ *Options) { f[name][line-1] = strings.Replace(f[name][line-1], old, with, 1) }
	}
	for _, c := range []struct {
		name   string
		tamper func(files, *Options)
		want   Fault
	}{
		{"edit", replace(n[1], 2, "refund", "refuse"), Fault{n[1], 2, "does not match its hash"}},
		{"broken JSON", replace(n[0], 2, `"event":`, `"event"`), Fault{n[0], 2, "not a record"}},
		{"newer format", replace(n[0], 1, `"v":1`, `"v":2`), Fault{n[0], 1, "use a newer toolgate"}},
		{"reformatted", replace(n[0], 1, `"v":1`, `"v": 1`), Fault{n[0], 1, "reformatted"}},
		{"UTF-16", replace(n[0], 1, `{"`, "\xff\xfe{\x00\"\x00"), Fault{n[0], 1, "UTF-16"}},
		{"endless line", replace(n[0], 2, "acme", strings.Repeat("x", maxBody+2000)), Fault{n[0], 2, "longer than any record"}},
		{"torn before a later file", replace(n[0], 3, "\"}\n", ""), Fault{n[0], 3, "goes on in a later file"}},
		{"end added to a torn line", func(f files, _ *Options) { f[n[3]][3] += "\n" }, Fault{n[3], 4, "a line end was added"}},
		{"removal", func(f files, _ *Options) { f[n[0]] = slices.Delete(f[n[0]], 1, 2) }, Fault{n[0], 2, "record 3 stands where record 2 belongs"}},
		{"header removed", func(f files, _ *Options) { f[n[1]] = f[n[1]][1:] }, Fault{n[1], 1, "does not start with its header"}},
		{"added after the close", func(f files, _ *Options) { f[n[2]] = append(f[n[2]], `{"v":1`) }, Fault{n[2], 4, "after its chain was closed"}},
		{"cut tail", func(f files, _ *Options) { f[n[3]] = f[n[3]][:2] }, Fault{n[3], 3, "cut off"}},
		{"emptied file", func(f files, _ *Options) { f[n[1]] = nil }, Fault{n[1], 0, "empty"}},
		{"first file missing", func(f files, _ *Options) { delete(f, n[0]) }, Fault{n[0], 0, "file is missing"}},
		{"middle file missing", func(f files, o *Options) { delete(f, n[1]); o.Archived = true }, Fault{n[1], 0, "file is missing"}},
		{"last file missing", func(f files, _ *Options) { delete(f, n[2]) }, Fault{n[1], 4, "later files are missing"}},
		{"chain missing", func(f files, _ *Options) { delete(f, n[3]) }, Fault{n[3], 0, "whole chain is missing"}},
		{"files swapped", func(f files, _ *Options) { f[n[0]], f[n[3]] = f[n[3]], f[n[0]] }, Fault{n[0], 1, "another file"}},
		{"a copy", func(f files, _ *Options) { f["copy\x1b.jsonl"] = f[n[0]] }, Fault{"copy\x1b.jsonl", 0, "no Log gives a file this name"}},
		{"no key", func(_ files, o *Options) { o.Key = nil }, Fault{n[0], 1, "give its key"}},
		{"wrong key", func(_ files, o *Options) { o.Key = []byte("another key entirely") }, Fault{n[0], 1, "another key"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, _, options := fixture(t)
			c.tamper(f, &options)
			dir := t.TempDir()
			f.save(t, dir)
			got := fault(t, dir, options)
			assert.Equal(t, Fault{c.want.File, c.want.Line, got.Cause}, *got)
			assert.Contains(t, got.Cause, c.want.Cause)
			assert.NotContains(t, got.Error(), "\x1b")
		})
	}
}

func TestACopyGivesTheSameReport(t *testing.T) {
	for name, convert := range map[string]func(name, text string) (string, string){
		"CRLF":           func(n, s string) (string, string) { return n, strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":            func(n, s string) (string, string) { return n, "\uFEFF" + s },
		"blank lines":    func(n, s string) (string, string) { return n, "\n" + strings.ReplaceAll(s, "\n", "\n \r\n") },
		"no last end":    func(n, s string) (string, string) { return n, strings.TrimSuffix(s, "\n") },
		"names in upper": func(n, s string) (string, string) { return strings.ToUpper(n), s },
	} {
		t.Run(name, func(t *testing.T) {
			original, names, options := fixture(t)
			want := verify(t, format1, options)
			copied := files{"._" + names[0]: {"a resource fork"}, "README": {"notes"}}
			for name, lines := range original {
				name, text := convert(name, strings.Join(lines, ""))
				copied[name] = []string{text}
			}
			dir := t.TempDir()
			copied.save(t, dir)
			options.Heads = "\uFEFF" + strings.ToUpper(strings.ReplaceAll(options.Heads, ",", "\r\n"))
			assert.Equal(t, want, verify(t, dir, options))
			assert.Equal(t, callIDs(t, format1), callIDs(t, dir))
		})
	}
}

func TestArchivedFiles(t *testing.T) {
	f, names, options := fixture(t)
	whole := verify(t, format1, options)
	delete(f, names[0])
	dir := t.TempDir()
	f.save(t, dir)
	options.Archived = true
	rest := verify(t, dir, options)
	assert.Equal(t, whole.Heads, rest.Heads)
	assert.Equal(t, whole.Events-2, rest.Events)
}

func TestBadOptionsAndNoLog(t *testing.T) {
	_, _, options := fixture(t)
	head, _, _ := strings.Cut(options.Heads, ",")
	for want, o := range map[string]Options{
		"is not a head":     {Key: testKey, Heads: head[:len(head)-1]},
		"two hashes":        {Key: testKey, Heads: head + " " + head[:len(head)-32] + strings.Repeat("0", 32)},
		"at least 16 bytes": {Key: []byte("short")},
		"must be nil":       {Key: []byte(os.Getenv("TOOLGATE_UNSET"))},
	} {
		_, err := Verify(format1, o)
		assert.ErrorContains(t, err, want)
	}
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		_, err := Verify(dir, Options{})
		assert.ErrorIs(t, err, fs.ErrNotExist)
	}
}

func TestAChainWrittenAnewIsCaughtByAKeyOrAHead(t *testing.T) {
	write := func(dir, chain, id string) *Log {
		l, _ := openOn(t, dir, Config{})
		l.chain = cmp.Or(chain, l.chain)
		record(t, l, change(id))
		require.NoError(t, l.Close())
		return l
	}
	honest, dir := write(t.TempDir(), "", "honest"), t.TempDir()
	write(dir, honest.chain, "forged")
	verify(t, dir, Options{})
	assert.Contains(t, fault(t, dir, Options{Heads: honest.Head()}).Cause, "rewritten")
	assert.Contains(t, fault(t, dir, Options{Key: testKey}).Cause, "not keyed")
}

func TestACrashAtAnyByteLeavesALogThatGoesOn(t *testing.T) {
	f, names, _ := fixture(t)
	text := strings.Join(f[names[2]], "")
	dir := t.TempDir()
	f.save(t, dir)
	next, _ := openOn(t, dir, Config{Key: testKey})
	record(t, next, change("after the crash"))
	require.NoError(t, next.Close())
	for i := range 2 * len(text) {
		size, padding := i/2, i%2
		left := text[:size] + strings.Repeat("\x00", padding*100) // as a power cut may
		require.NoError(t, os.WriteFile(filepath.Join(dir, names[2]), []byte(left), 0o600))
		crashed := verify(t, dir, Options{Key: testKey}).Chains[0]
		whole := strings.Count(text[:size+1-padding], "\n")
		require.Equal(t, 4+min(max(whole-1, 0), 1), crashed.Events, "cut at %d", size)
	}
}

func TestVerifyCatchesEveryChange(t *testing.T) {
	tempDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		dir := tempDir()
		key := rapid.SampledFrom([][]byte{nil, testKey}).Draw(t, "key")
		for range rapid.IntRange(1, 2).Draw(t, "chains") {
			l, _ := openOn(t, dir, Config{Key: key, FileBytes: 1200})
			for _, id := range rapid.SliceOfN(rapid.StringN(0, 8, -1), 1, 6).Draw(t, "events") {
				record(t, l, change(id))
			}
			if rapid.Bool().Draw(t, "closed") {
				require.NoError(t, l.Close())
			} else {
				require.NoError(t, l.segment.Close())
			}
		}
		options := Options{Key: key, Heads: verify(t, dir, Options{Key: key}).Heads}
		original := load(t, dir)
		names := slices.Sorted(maps.Keys(original))
		for range 10 {
			f := files{}
			for name, lines := range original {
				f[name] = slices.Clone(lines)
			}
			place := func(extra int) (string, int) {
				name := rapid.SampledFrom(names).Draw(t, "file")
				return name, rapid.IntRange(0, len(f[name])-1+extra).Draw(t, "line")
			}
			name, i := place(0)
			line, exact := f[name][i], true
			switch rapid.SampledFrom([]string{"edit", "remove", "insert", "reorder"}).Draw(t, "change") {
			case "edit":
				at := rapid.IntRange(0, len(line)-2).Draw(t, "at")
				cut := rapid.IntRange(0, 1).Draw(t, "cut")
				with := rapid.SliceOfN(rapid.Byte().Filter(func(b byte) bool { return b != '\n' }), 0, 2).Draw(t, "with")
				f[name][i] = line[:at] + string(with) + line[at+cut:]
				if f[name][i] == line || f[name][i] == strings.TrimSuffix(line, "\n")+"\r\n" {
					continue
				}
			case "remove":
				f[name] = slices.Delete(f[name], i, i+1)
				exact = i < len(f[name]) // the lack of a file's last record shows in the next file
			case "insert":
				name, i = place(1)
				if f[name] = slices.Insert(f[name], i, line); i+1 < len(f[name]) && f[name][i+1] == line {
					i++
				}
			case "reorder":
				other, j := place(0)
				if f[name][i], f[other][j] = f[other][j], line; f[name][i] == line {
					continue
				}
				if other < name || other == name && j < i {
					name, i = other, j
				}
			}
			f.save(t, dir)
			if got := fault(t, dir, options); exact {
				require.Equal(t, Fault{name, i + 1, got.Cause}, *got)
			}
		}
	})
}

func FuzzVerify(f *testing.F) {
	original, names, options := fixture(f)
	want := callIDs(f, format1)
	f.Add([]byte(strings.Join(original[names[3]], "")), options.Heads)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte, moreHeads string) {
		original[names[3]] = []string{string(text)}
		original.save(t, dir)
		if _, err := Verify(dir, Options{Key: testKey, Heads: options.Heads + moreHeads}); err == nil {
			assert.Equal(t, want, callIDs(t, dir))
		}
	})
}
