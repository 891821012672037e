//go:build clients

package clients

import (
	"path/filepath"
	"testing"
)

// TestWhatOnlyPythonHas runs the cases that have no counterpart in TypeScript.
func TestWhatOnlyPythonHas(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run(t, dir, "jctl", "init", "--journal", ".journal")
	run(t, dir, filepath.Join(work, "venv/bin/python"), testdata(t, "python_only.py"))
}
