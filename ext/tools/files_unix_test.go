//go:build unix

package tools_test

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/ext/tools"
)

func TestFilesThatAreNotPlain(t *testing.T) {
	dir, all := folder(t, tools.FilesConfig{}, map[string]string{"../outside": "old", ".git/config": "old", "f": "old"})
	for name, target := range map[string]string{"out": "../outside", "up": "..", "git": ".git", "alias": "f", "dangling": "../none"} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	require.NoError(t, os.Link(filepath.Join(dir, "../outside"), filepath.Join(dir, "hard")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))

	for path, hint := range map[string]string{
		"out": "symbolic link", "up/outside": "symbolic link", "git/config": "symbolic link", "git/hooks/new": "symbolic link",
		"alias": "symbolic link", "dangling": "symbolic link", "hard": "hard link", "fifo": "pipe", "fifo/x": "not a folder",
	} {
		t.Run(path, func(t *testing.T) { refusedByAll(t, dir, all, path, hint) })
	}
	call(t, waived(t, all...), "list_files", object{"path": "git"}).refused(t, "symbolic link")
	assert.Equal(t, "old", contents(t, dir, "../outside"))
}

func TestFilesAreReplacedWithTheirPermissions(t *testing.T) {
	for before, after := range map[os.FileMode]os.FileMode{0o600: 0o600, 0o775: 0o775, 0o755 | os.ModeSetuid: 0o755, 0o444: 0} {
		t.Run(before.String(), func(t *testing.T) {
			dir, all := folder(t, tools.FilesConfig{}, map[string]string{"f": "old"})
			path, owner := filepath.Join(dir, "f"), os.Getuid()
			if owner == 0 {
				owner = 1234
				require.NoError(t, os.Chown(path, owner, -1))
			}
			require.NoError(t, os.Chmod(path, before))
			reader, err := os.Open(path)
			require.NoError(t, err)
			defer reader.Close()

			r := call(t, waived(t, all...), "edit_file", edit("f", "old", "new"))
			if after == 0 {
				r.refused(t, "read-only")
				return
			}
			r.ok(t)
			info, err := os.Stat(path)
			require.NoError(t, err)
			assert.Equal(t, after, info.Mode())
			assert.EqualValues(t, owner, info.Sys().(*syscall.Stat_t).Uid)
			seen, err := io.ReadAll(reader)
			require.NoError(t, err)
			assert.Equal(t, "old", string(seen), "the old file is never written to")
		})
	}
}
