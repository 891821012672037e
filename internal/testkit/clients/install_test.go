//go:build clients

package clients

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../../.."

// work has jctl, and both packages as a user would install them: built from a copy of their own directory alone.
var work string

func TestMain(m *testing.M) {
	var err error
	work, err = os.MkdirTemp("", "clients")
	if err == nil {
		err = install()
	}
	if err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	_ = os.RemoveAll(work)
	os.Exit(status)
}

// installation runs in the repository's root, with $WORK set. Debian's Python has the build backend, so pip fetches nothing.
const installation = `
go build -o "$WORK/bin/jctl" ./cmd/jctl
git ls-files -z --cached --others --exclude-standard clients | tar --create --null --files-from - | tar -x -C "$WORK"
mkdir "$WORK/app"
cp internal/testkit/clients/testdata/driver.* "$WORK/app"
cd "$WORK"
mv clients/python python
mv clients/typescript typescript

/usr/bin/python3 -m venv --system-site-packages --without-pip venv
venv/bin/python -m pip install --quiet --no-index --no-build-isolation ./python

(cd typescript && npm ci --no-audit --no-fund && npm run lint && npm pack --pack-destination ..)
cd app
echo '{"type": "module"}' >package.json
npm install --no-audit --no-fund ../taskjournal-*.tgz
test "$(ls node_modules)" = taskjournal
rm -r ../python ../typescript/src ../typescript/dist
`

func install() error {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", installation)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "WORK="+work)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the clients could not be installed: %w\n%s", err, out)
	}
	return os.Setenv("PATH", filepath.Join(work, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// blocks returns a page's fenced blocks in one language, run together.
func blocks(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, page))
	check(t, err)
	var all []string
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		all = append(all, string(block[1]))
	}
	if len(all) == 0 {
		t.Fatalf("%s has no block of %s", page, language)
	}
	return strings.Join(all, "")
}

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

// pythonProgram saves a page's code, and checks its types against the installed package.
func pythonProgram(t *testing.T, page string) (dir string, command []string) {
	t.Helper()
	dir, python := t.TempDir(), filepath.Join(work, "venv/bin/python")
	check(t, os.WriteFile(filepath.Join(dir, "page.py"), []byte(blocks(t, page, "python")), 0o600))
	run(t, dir, "mypy", "--strict", "--python-executable", python, "page.py")
	run(t, dir, "jctl", "init", "--journal", ".journal")
	return dir, []string{python, "page.py"}
}

func TestThePythonPageHasItsTypesAndItsOutput(t *testing.T) {
	t.Parallel()
	dir, command := pythonProgram(t, "docs/python.md")
	if got, want := run(t, dir, command...), blocks(t, "docs/python.md", "text"); got != want {
		t.Errorf("it prints:\n%s\nand the page says:\n%s", got, want)
	}
}

func TestTheREADMEsWorkerDoesATask(t *testing.T) {
	t.Parallel()
	dir, command := pythonProgram(t, "README.md")
	run(t, dir, "jctl", "task", "create", "--id", "t", "--to", "counter", "one two three")
	run(t, dir, command...)
	if got := run(t, dir, "jctl", "artifact", "get", "--task", "t"); got != `{"words":3}` {
		t.Errorf("the result is %s", got)
	}
}

func TestTheTypeScriptPageHasItsTypesAndItsOutput(t *testing.T) {
	t.Parallel()
	app, tools, dir := filepath.Join(work, "app"), filepath.Join(work, "typescript/node_modules"), t.TempDir()
	check(t, os.WriteFile(filepath.Join(app, "page.ts"), []byte(blocks(t, "docs/typescript.md", "ts")), 0o600))
	run(t, app, filepath.Join(tools, ".bin/tsc"), "--strict", "--module", "nodenext", "--target", "es2022", "--typeRoots", filepath.Join(tools, "@types"), "page.ts")
	run(t, dir, "jctl", "init", "--journal", ".journal")
	if got, want := run(t, dir, "node", filepath.Join(app, "page.js")), blocks(t, "docs/typescript.md", "text"); got != want {
		t.Errorf("it prints:\n%s\nand the page says:\n%s", got, want)
	}
}
