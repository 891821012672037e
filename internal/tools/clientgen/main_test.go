package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheClientsAreGeneratedFromTheCurrentDocument(t *testing.T) {
	const root = "../../.."
	files, err := generate(root)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, _ := os.ReadFile(filepath.Join(root, name)); string(got) != want {
			t.Errorf("%s is out of date; run go run ./internal/tools/clientgen", name)
		}
	}
}
