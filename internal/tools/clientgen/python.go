package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/internal/app/api"
)

// pythonStyle says how a type is spelled: in a TypedDict, or in a method's signature.
type pythonStyle struct{ named, list, dict string }

var (
	pythonField    = pythonStyle{`"%s"`, "list", "dict"} // A type is quoted, since it may be defined further down.
	pythonArgument = pythonStyle{"t.%s", "Sequence", "Mapping"}
	pythonResult   = pythonStyle{"t.%s", "list", "dict"}
)

func (p pythonStyle) of(s *api.Schema) string {
	switch {
	case s.Ref != "":
		return fmt.Sprintf(p.named, typeName(referred(s)))
	case s.OneOf != nil:
		return fmt.Sprintf(p.named, "Command")
	case isCode(s):
		return fmt.Sprintf(p.named, "Code")
	case s.Enum != nil:
		return "Literal[" + strings.Join(quoted(s.Enum), ", ") + "]"
	case s.Format == "binary":
		return "bytes"
	case s.Type == "array" && s.Items.Type == "string" && s.Items.Enum == nil: // A str would pass for a Sequence[str].
		return "list[str]"
	case s.Type == "array":
		return p.list + "[" + p.of(s.Items) + "]"
	case s.Type == "object":
		return p.dict + "[str, " + p.of(s.Values) + "]"
	}
	return map[string]string{"string": "str", "integer": "int", "number": "float", "boolean": "bool", "": "Any"}[s.Type]
}

func pythonTypes(m *model) string {
	var b strings.Builder
	fmt.Fprintf(&b, "# %s\n\"\"\"The journal's JSON, as typed dictionaries.\"\"\"\n\n", notice)
	b.WriteString("from typing import Any, Literal, NotRequired, TypedDict, Union\n\n")
	fmt.Fprintf(&b, "Code = Literal[\n    %s,\n]\n", strings.Join(quoted(m.codes), ",\n    "))
	for _, o := range m.objects {
		writeTypedDict(&b, o.name, "", o.fields)
	}
	var commands []string
	for _, c := range m.calls {
		if c.batchable {
			commands = append(commands, titled(c.action)+"Command")
			fields := slices.DeleteFunc(slices.Clone(c.arguments), func(f field) bool { return f.name == "key" })
			writeTypedDict(&b, titled(c.action)+"Command", c.action, fields)
		}
	}
	fmt.Fprintf(&b, "\n# One of the commands of a batch.\nCommand = Union[\n    %s,\n]\n", strings.Join(commands, ",\n    "))
	return b.String()
}

// writeTypedDict uses the call and not the class, since some fields are named as keywords.
func writeTypedDict(b *strings.Builder, name, action string, fields []field) {
	fmt.Fprintf(b, "\n%s = TypedDict(%[1]q, {\n", name)
	if action != "" {
		fmt.Fprintf(b, "    \"action\": Literal[%q],\n", action)
	}
	for _, f := range fields {
		spelled := pythonField.of(f.schema)
		if !f.required {
			spelled = "NotRequired[" + spelled + "]"
		}
		fmt.Fprintf(b, "    %q: %s,\n", f.name, spelled)
	}
	b.WriteString("})\n")
}

func pythonCalls(m *model) string {
	var b strings.Builder
	fmt.Fprintf(&b, `# %s
"""A method for each command and query."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

from . import types as t
from ._connection import Connection
from ._threads import Threaded, awaitable
from ._transport import Route

# An action that is not here is a command.
ROUTES = {
`, notice)
	for _, c := range m.calls {
		if c.path != "" {
			fmt.Fprintf(&b, "    %q: Route(\n        %q, %q, %q, %q),\n", c.action, c.method, c.path, c.takes, c.gives)
		}
	}
	b.WriteString("}\n\n\nclass Calls(Connection):\n    _routes = ROUTES\n")
	for _, c := range m.calls {
		writePythonMethod(&b, c)
	}
	b.WriteString("\n\nclass AsyncCalls(Threaded[Calls]):\n")
	for _, c := range m.calls {
		fmt.Fprintf(&b, "    %s = awaitable(Calls.%[1]s)\n", strings.ReplaceAll(c.action, ".", "_"))
	}
	return b.String()
}

// writePythonMethod takes a required id by position too, and all else only by name.
func writePythonMethod(b *strings.Builder, c call) {
	parameters, keywords, members := []string{"self"}, []string(nil), ""
	for _, f := range c.arguments {
		name, spelled := f.name, pythonArgument.of(f.schema)
		if name == "from" {
			name += "_"
		}
		switch {
		case f.pairs():
			spelled = "Mapping[str, str | list[str]]"
		case f.repeats:
			spelled = "str | " + spelled
		}
		switch {
		case f.required && name == "id":
			parameters = append(parameters, name+": "+spelled)
		case f.required:
			keywords = append(keywords, name+": "+spelled)
		case spelled == "Any":
			keywords = append(keywords, name+": Any = None")
		default:
			keywords = append(keywords, name+": "+spelled+" | None = None")
		}
		members += fmt.Sprintf("            %q: %s,\n", f.name, name)
	}
	if keywords != nil {
		parameters = slices.Concat(parameters, []string{"*"}, keywords)
	}
	result := pythonResult.of(c.result)
	fmt.Fprintf(b, "\n    def %s(\n        %s,\n    ) -> %s:\n", strings.ReplaceAll(c.action, ".", "_"), strings.Join(parameters, ",\n        "), result)
	fmt.Fprintf(b, "%s\n", wrap("        ", `"""`+c.summary+`."""`))
	fmt.Fprintf(b, "        return cast(%s, self._call(%q, {\n%s        }))\n", result, c.action, members)
}
