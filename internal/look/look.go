// Package look holds the style sheet of the pages that the program makes.
package look

import (
	_ "embed"
	"html/template"
)

//go:embed style.css
var style string

// Style returns the style sheet, which refers to no other file.
func Style() template.CSS { return template.CSS(style) }
