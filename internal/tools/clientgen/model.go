package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/internal/app/api"
)

// document is the part of OpenAPI that the clients are made from.
type document struct {
	Paths      map[string]map[string]operation `json:"paths"`
	Components struct {
		Schemas api.Schemas `json:"schemas"`
	} `json:"components"`
}

type operation struct {
	ID         string `json:"operationId"`
	Summary    string `json:"summary"`
	InApply    bool   `json:"x-apply"`
	Parameters []struct {
		Name     string      `json:"name"`
		Required bool        `json:"required"`
		Schema   *api.Schema `json:"schema"`
	} `json:"parameters"`
	RequestBody body            `json:"requestBody"`
	Responses   map[string]body `json:"responses"`
}

type body struct {
	Content map[string]struct {
		Schema *api.Schema `json:"schema"`
	} `json:"content"`
}

// only returns a body's one media type and the schema of all of it, or "" and nil.
func (b body) only() (string, *api.Schema) {
	for mediaType, content := range b.Content {
		if mediaType == api.Lines {
			return mediaType, &api.Schema{Type: "array", Items: content.Schema}
		}
		return mediaType, content.Schema
	}
	return "", nil
}

// field is a member of an object, or an argument of a call.
type field struct {
	name     string
	schema   *api.Schema
	required bool
	// repeats is set on a route's parameter that may be given once or several times.
	repeats bool
}

// pairs reports whether a field is a parameter that is repeated as KEY=VALUE.
func (f field) pairs() bool { return f.repeats && f.schema.Items.Description == "KEY=VALUE" }

// call is a command or a route, which becomes a method.
type call struct {
	action, summary string
	arguments       []field
	result          *api.Schema
	batchable       bool
	// The rest is empty for a command.
	method, path, takes, gives string
}

// object is a named type.
type object struct {
	name   string
	fields []field
}

// model is all that the clients are made from, in a fixed order.
type model struct {
	calls   []call
	objects []object
	codes   []string
}

func readAPI(path string) (*model, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var d document
	if err := json.Unmarshal(text, &d); err != nil {
		return nil, err
	}
	m := &model{calls: append(d.commands(), d.routes()...), codes: d.Components.Schemas["engine.Error"].Properties["code"].Enum}
	slices.SortFunc(m.calls, func(a, b call) int { return cmp.Compare(a.action, b.action) })
	used := map[string]bool{}
	d.reach(api.Ref("engine.Error"), used)
	for i, c := range m.calls {
		if i > 0 && m.calls[i-1].action == c.action {
			return nil, fmt.Errorf("a command and a route are both named %s; rename the route", c.action)
		}
		d.reach(c.result, used)
		for _, f := range c.arguments {
			d.reach(f.schema, used)
		}
	}
	for name := range used {
		m.objects = append(m.objects, object{typeName(name), fieldsOf(d.Components.Schemas[name])})
	}
	slices.SortFunc(m.objects, func(a, b object) int { return cmp.Compare(a.name, b.name) })
	for i := 1; i < len(m.objects); i++ {
		if m.objects[i-1].name == m.objects[i].name {
			return nil, fmt.Errorf("two types would be named %s; give the newer one a name in renamed", m.objects[i].name)
		}
	}
	return m, nil
}

func (d *document) commands() (calls []call) {
	schemas := d.Components.Schemas
	batchable := schemas["request.batch"].Properties["commands"].Items.OneOf
	for _, request := range schemas["request"].OneOf {
		s := schemas[referred(request)]
		c := call{action: s.Properties["action"].Const, result: api.Ref("engine.Reply")}
		c.summary, _, _ = strings.Cut(s.Description, ". Roles: ")
		c.batchable = slices.ContainsFunc(batchable, func(other *api.Schema) bool { return other.Ref == request.Ref })
		c.arguments = slices.DeleteFunc(fieldsOf(s), func(f field) bool { return slices.Contains([]string{"action", "request_id", "schema"}, f.name) })
		if c.action == "inbox.claim" {
			c.result = api.Ref("api.ClaimReply")
		}
		calls = append(calls, c)
	}
	return calls
}

// routes returns those that apply takes too, so that each method works on both transports.
func (d *document) routes() (calls []call) {
	for path, operations := range d.Paths {
		for method, op := range operations {
			if !op.InApply {
				continue
			}
			c := call{action: op.ID, summary: op.Summary, method: strings.ToUpper(method), path: path}
			c.gives, c.result = op.Responses["200"].only()
			var takes *api.Schema
			c.takes, takes = op.RequestBody.only()
			if takes != nil {
				c.arguments = append(c.arguments, field{name: "body", schema: takes, required: true})
			}
			for _, p := range op.Parameters {
				if p.Name != "request_id" {
					c.arguments = append(c.arguments, field{name: p.Name, schema: p.Schema, required: p.Required, repeats: p.Schema.Type == "array"})
				}
			}
			calls = append(calls, c)
		}
	}
	return calls
}

// reach notes the named schemas that one refers to. A choice is one of the commands, which are no objects here.
func (d *document) reach(s *api.Schema, used map[string]bool) {
	if s == nil {
		return
	}
	if name := referred(s); name != "" && !used[name] {
		used[name] = true
		d.reach(d.Components.Schemas[name], used)
	}
	d.reach(s.Items, used)
	d.reach(s.Values, used)
	for _, property := range s.Properties {
		d.reach(property, used)
	}
}

func referred(s *api.Schema) string { return strings.TrimPrefix(s.Ref, api.Ref("").Ref) }

// fieldsOf lists an object's required fields, and then the others.
func fieldsOf(s *api.Schema) (fields []field) {
	for _, name := range s.Required {
		fields = append(fields, field{name: name, schema: s.Properties[name], required: true})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if !slices.Contains(s.Required, name) {
			fields = append(fields, field{name: name, schema: s.Properties[name]})
		}
	}
	return fields
}

// renamed has the types whose own name is taken, by another type or by a language.
var renamed = map[string]string{
	"projection.Task": "TaskState", "projection.Mission": "MissionState", "projection.Schedule": "ScheduleState",
	"engine.Error": "ErrorDetails", "api.None": "Empty", "api.Outlook": "InboxWaitResult", "snapshot.Info": "SnapshotInfo",
}

// typeName returns a schema's name without its Go package.
func typeName(schema string) string {
	_, name, _ := strings.Cut(schema, ".")
	return cmp.Or(renamed[schema], name)
}

// titled turns task.retry_many into TaskRetryMany.
func titled(action string) string {
	var name string
	for word := range strings.FieldsFuncSeq(action, func(r rune) bool { return r == '.' || r == '_' }) {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

// quoted returns some texts as string literals, which are the same in both languages.
func quoted(texts []string) (literals []string) {
	for _, text := range texts {
		literals = append(literals, fmt.Sprintf("%q", text))
	}
	return literals
}

// isCode reports whether a schema is that of an error's code.
func isCode(s *api.Schema) bool { return slices.Contains(s.Enum, "not_found") }

// wrap breaks a sentence into lines that each start with a prefix.
func wrap(prefix, sentence string) string {
	const width = 96
	lines := []string{""}
	for word := range strings.FieldsSeq(sentence) {
		if last := lines[len(lines)-1]; last != "" && len(prefix)+len(last)+len(word) >= width {
			lines = append(lines, "")
		}
		lines[len(lines)-1] = strings.TrimSpace(lines[len(lines)-1] + " " + word)
	}
	return prefix + strings.Join(lines, "\n"+prefix)
}
