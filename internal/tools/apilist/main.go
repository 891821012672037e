// Command apilist prints the public API of the module in the working directory,
// as Go declarations with no bodies. A line "-- DIR --" begins each package.
//
// scripts/api.sh keeps this listing, and compiles it for apidiff to compare with
// the code. Unlike apidiff's export data it can be read in a review, holds no
// file's path, and does not depend on the version of Go.
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	list := exec.Command("go", "list", "-export", "-deps", "-f",
		"{{.ImportPath}}\t{{.Export}}\t{{if not .DepOnly}}{{.Module.Path}}{{end}}\t{{.Name}}", "./...")
	list.Stderr = os.Stderr
	rows, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	exports := map[string]string{}
	var public []string
	api := listing{files: map[*types.Package]*file{}, seen: map[types.Object]bool{}}
	for row := range strings.Lines(string(rows)) {
		fields := strings.Split(strings.TrimSuffix(row, "\n"), "\t")
		path, export, module, name := fields[0], fields[1], fields[2], fields[3]
		exports[path] = export
		if module != "" && name != "main" && !slices.Contains(strings.Split(path, "/"), "internal") {
			api.module, public = module, append(public, path)
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range public {
		pkg, err := compiled.Import(path)
		if err != nil {
			return err
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				api.declare(pkg.Scope().Lookup(name))
			}
		}
	}
	for _, f := range slices.SortedFunc(maps.Values(api.files), func(a, b *file) int { return strings.Compare(a.pkg.Path(), b.pkg.Path()) }) {
		source, err := f.source()
		if err != nil {
			return fmt.Errorf("%s: %w", f.pkg.Path(), err)
		}
		if _, err := fmt.Fprintf(out, "-- .%s --\n%s", strings.TrimPrefix(f.pkg.Path(), api.module), source); err != nil {
			return err
		}
	}
	return nil
}
