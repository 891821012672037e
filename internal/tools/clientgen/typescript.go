package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/internal/app/api"
)

// typescriptOf spells a type. module goes before a named one.
func typescriptOf(s *api.Schema, module string) string {
	switch {
	case s.Ref != "":
		return module + typeName(referred(s))
	case s.OneOf != nil:
		return module + "Command"
	case isCode(s):
		return module + "Code"
	case s.Enum != nil:
		return "(" + strings.Join(quoted(s.Enum), " | ") + ")"
	case s.Format == "binary":
		return "Uint8Array"
	case s.Type == "array":
		return typescriptOf(s.Items, module) + "[]"
	case s.Type == "object":
		return "Record<string, " + typescriptOf(s.Values, module) + ">"
	}
	return map[string]string{"string": "string", "integer": "number", "number": "number | bigint", "boolean": "boolean", "": "unknown"}[s.Type]
}

func typescriptTypes(m *model) string {
	var b strings.Builder
	fmt.Fprintf(&b, "// %s\n\nexport type Code =\n  | %s;\n", notice, strings.Join(quoted(m.codes), "\n  | "))
	for _, o := range m.objects {
		writeInterface(&b, o.name, o.fields, "")
	}
	var commands []string
	for _, c := range m.calls {
		writeInterface(&b, titled(c.action)+"Args", c.arguments, " | undefined")
		if c.batchable {
			commands = append(commands, fmt.Sprintf(`({ action: %q } & Omit<%sArgs, "key">)`, c.action, titled(c.action)))
		}
	}
	fmt.Fprintf(&b, "\n/** One of the commands of a batch. */\nexport type Command =\n  | %s;\n", strings.Join(commands, "\n  | "))
	return b.String()
}

// writeInterface adds orAbsent to the type of each optional field.
func writeInterface(b *strings.Builder, name string, fields []field, orAbsent string) {
	if len(fields) == 0 {
		fmt.Fprintf(b, "\nexport type %s = Record<string, never>;\n", name)
		return
	}
	fmt.Fprintf(b, "\nexport interface %s {\n", name)
	for _, f := range fields {
		spelled := typescriptOf(f.schema, "")
		switch {
		case f.pairs():
			spelled = "Record<string, string | string[]>"
		case f.repeats:
			spelled = "string | " + spelled
		}
		if f.schema.Description != "" {
			fmt.Fprintf(b, "  /** %s */\n", f.schema.Description)
		}
		switch {
		case f.required:
			fmt.Fprintf(b, "  %s: %s;\n", f.name, spelled)
		case spelled == "unknown":
			fmt.Fprintf(b, "  %s?: unknown;\n", f.name)
		default:
			fmt.Fprintf(b, "  %s?: %s%s;\n", f.name, spelled, orAbsent)
		}
	}
	b.WriteString("}\n")
}

func typescriptCalls(m *model) string {
	var b strings.Builder
	fmt.Fprintf(&b, `// %s

import { type CallOptions, Connection } from "./connection.js";
import type { Route } from "./transport.js";
import type * as t from "./types.js";

/** An action that is not here is a command. */
const routes = new Map<string, Route>([
`, notice)
	for _, c := range m.calls {
		if c.path != "" {
			fmt.Fprintf(&b, "  [%q, { method: %q, path: %q, takes: %q, gives: %q }],\n", c.action, c.method, c.path, c.takes, c.gives)
		}
	}
	b.WriteString("]);\n\n/** A method for each command and query. */\nexport class Calls extends Connection {")
	for _, c := range m.calls {
		name, fallback := titled(c.action), " = {}"
		if slices.ContainsFunc(c.arguments, func(f field) bool { return f.required }) {
			fallback = ""
		}
		fmt.Fprintf(&b, "\n  /** %s. */\n  %s(args: t.%sArgs%s, options?: CallOptions): Promise<%s> {\n",
			c.summary, strings.ToLower(name[:1])+name[1:], name, fallback, typescriptOf(c.result, "t."))
		fmt.Fprintf(&b, "    return this.call(%q, routes, args, options);\n  }\n", c.action)
	}
	b.WriteString("}\n")
	return b.String()
}
