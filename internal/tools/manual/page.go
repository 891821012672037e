package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// page is a man page in roff. Cobra's own generator is no use here: it reads
// help as Markdown, and leaves out the names of flags' values.
type page struct{ bytes.Buffer }

func formatPage(c *cobra.Command, date time.Time) []byte {
	var p page
	c.InitDefaultHelpFlag()
	p.linef(`.TH "%s" 1 %s "%s" "Task Journal"`, escape(strings.ToUpper(pageName(c))), date.UTC().Format(time.DateOnly), escape(c.Root().Version))
	// Hyphenation would break the names of flags and variables.
	p.linef(".nh\n.ad l")
	p.linef(".SH NAME\n%s \\- %s", escape(pageName(c)), escape(c.Short))
	synopsis := c.UseLine()
	if c.HasAvailableSubCommands() {
		synopsis = c.CommandPath() + " COMMAND [flags]"
	}
	p.linef(".SH SYNOPSIS\n\\fB%s\\fR%s", escape(c.CommandPath()), escape(strings.TrimPrefix(synopsis, c.CommandPath())))
	p.description(c)
	if c.HasAvailableSubCommands() {
		p.linef(".SH COMMANDS")
		for _, child := range children(c) {
			p.linef(".TP\n.BR %s (1)\n%s", escape(pageName(child)), escape(child.Short))
		}
	}
	p.flags("OPTIONS", c.NonInheritedFlags())
	p.flags("GLOBAL OPTIONS", c.InheritedFlags())
	if c.Example != "" {
		p.linef(".SH EXAMPLES")
		p.verbatim(c.Example)
	}
	if c.HasParent() {
		p.linef(".SH SEE ALSO\n.BR %s (1)", escape(pageName(c.Parent())))
	}
	return p.Bytes()
}

func pageName(c *cobra.Command) string { return strings.ReplaceAll(c.CommandPath(), " ", "-") }

func children(c *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(c.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}

func (p *page) linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// description keeps the layout of a paragraph that has an indented line, and
// lets the others fill the reader's width.
func (p *page) description(c *cobra.Command) {
	p.linef(".SH DESCRIPTION")
	text := c.Long
	if text == "" {
		text = c.Short + "."
	}
	for i, paragraph := range strings.Split(strings.TrimSpace(text), "\n\n") {
		if i > 0 {
			p.linef(".PP")
		}
		paragraph = strings.ReplaceAll(paragraph, "\t", "  ")
		if strings.Contains("\n"+paragraph, "\n ") {
			p.verbatim(paragraph)
		} else {
			p.linef("%s", escape(paragraph))
		}
	}
}

func (p *page) verbatim(text string) { p.linef(".nf\n%s\n.fi", escape(strings.TrimRight(text, "\n"))) }

func (p *page) flags(heading string, flags *pflag.FlagSet) {
	if !flags.HasAvailableFlags() {
		return
	}
	p.linef(".SH %s", heading)
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		tag := `\fB` + escape("--"+f.Name) + `\fR`
		if f.Shorthand != "" {
			tag = `\fB` + escape("-"+f.Shorthand) + `\fR, ` + tag
		}
		value, usage := pflag.UnquoteUsage(f)
		if value != "" {
			tag += ` \fI` + escape(value) + `\fR`
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
			usage += " (default " + f.DefValue + ")"
		}
		p.linef(".TP\n%s\n%s", tag, escape(usage))
	})
}

// roff would take these for requests, or print typographic forms of them that a
// shell does not accept.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.")

func escape(text string) string { return roff.Replace("\n" + text)[1:] }
