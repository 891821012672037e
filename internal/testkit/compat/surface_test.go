//go:build compat

package compat

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestEveryCommandFlagRouteToolAndCodeRemains(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r *release) {
		t.Helper()
		released, now := r.surface(t), current.surface(t)
		r.report(t, released.brokenBy(now))
	})
}

// facts are sentences about what a program offers its callers, and what it requires of them.
type facts struct{ offered, required []string }

func (f *facts) add(format string, args ...any) {
	f.offered = append(f.offered, fmt.Sprintf(format, args...))
}

// require adds a sentence of the form "SUBJECT requires NAME".
func (f *facts) require(format string, args ...any) {
	f.required = append(f.required, fmt.Sprintf(format, args...))
}

// brokenBy lists what a later program no longer offers, and what it newly requires of the
// callers of something that f has.
func (f *facts) brokenBy(later *facts) (differences []string) {
	kept := map[string]bool{}
	for _, fact := range later.offered {
		kept[fact] = true
	}
	for _, fact := range f.offered {
		if !kept[fact] {
			differences = append(differences, "no longer true: "+fact)
		}
	}
	for _, fact := range later.required {
		subject, _, _ := strings.Cut(fact, " requires ")
		existed := slices.ContainsFunc(f.offered, func(old string) bool { return strings.HasSuffix(old, subject+" exists") })
		if existed && !slices.Contains(f.required, fact) {
			differences = append(differences, "newly true: "+fact)
		}
	}
	return differences
}

// surface asks the program what it offers: by its help, its OpenAPI document, its list of MCP
// tools, and its engine's tables of codes and actions.
func (p program) surface(t *testing.T) *facts {
	t.Helper()
	f, j := &facts{}, newTarget(t, files)
	p.run(t, j, "init")
	for _, c := range p.commands(t, j) {
		c.describe(f)
	}
	p.openAPI(t, j).describe(f)
	describeTools(t, f, p.command(t, j, "mcp"))

	probe, err := filepath.Abs("testdata/probe/main.go")
	check(t, err)
	out, err := tool(p.source, "go", "run", probe).CombinedOutput()
	if err != nil {
		t.Fatalf("the probe fails against %s: %v\n%s", p.label, err, out)
	}
	for line := range strings.Lines(string(out)) {
		f.add("%s", strings.TrimSpace(line))
	}
	return f
}

// describeTools adds the tools of an MCP server, with their arguments.
func describeTools(t *testing.T, f *facts, server *exec.Cmd) {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "gate"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	check(t, err)
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		decode[*schema](t, string(encode(tool.InputSchema))).describe(f, "the MCP tool "+tool.Name)
	}
	check(t, session.Close())
}

// openAPI is the part of an OpenAPI document that callers rely on.
type openAPI struct {
	Paths      map[string]map[string]operation // by path and method
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	Access     string `json:"x-access"`
	Parameters []struct {
		Name, In string
		Required bool
		Schema   *schema
	}
	RequestBody struct{ Content content }
	Responses   map[string]struct{ Content content } // by status
}

// content gives a body's schema for each media type.
type content map[string]struct{ Schema *schema }

// schema is the part of JSON Schema that the program uses.
type schema struct {
	Ref                  string `json:"$ref"`
	Type, Const          string
	Enum, Required       []string
	Items                *schema
	Properties           map[string]*schema
	AdditionalProperties *schema
	OneOf                []*schema
}

// openAPI fetches the document from the program's server.
func (p program) openAPI(t *testing.T, j target) openAPI {
	t.Helper()
	server := p.serve(t, j, map[string]string{j.actor: p.token(t, j, j.actor, "reader")})
	d := decode[openAPI](t, call(t, server, "GET /v1/openapi.json", true).text)
	if len(d.Paths) == 0 || d.Components.Schemas["request"] == nil {
		t.Fatalf("the OpenAPI document of %s has no routes or no requests", p.label)
	}
	return d
}

func (d openAPI) describe(f *facts) {
	for _, path := range slices.Sorted(maps.Keys(d.Paths)) {
		for method, op := range d.Paths[path] {
			d.describeOperation(f, strings.ToUpper(method)+" "+path, op)
		}
	}
}

func (d openAPI) describeOperation(f *facts, route string, op operation) {
	f.add("the route %s exists", route)
	f.add("%s is open to: %s", route, op.Access)
	for _, p := range op.Parameters {
		// A parameter that comes to take several values still takes one.
		one := p.Schema
		if one.Items != nil {
			f.add("%s takes several values for %s", route, p.Name)
			one = one.Items
		}
		f.add("%s takes the %s parameter %s, of type %s", route, p.In, p.Name, one.Type)
		if p.Required {
			f.require("%s requires %s", route, p.Name)
		}
	}
	for mediaType, body := range op.RequestBody.Content {
		d.resolve(body.Schema, nil).describe(f, fmt.Sprintf("%s takes %s: body", route, mediaType))
	}
	for status, response := range op.Responses {
		for mediaType, body := range response.Content {
			// What an answer is required to have is asked of the server, and is offered to the caller.
			var answer facts
			d.resolve(body.Schema, nil).describe(&answer, fmt.Sprintf("%s gives %s as %s: body", route, status, mediaType))
			f.offered = slices.Concat(f.offered, answer.offered, answer.required)
		}
	}
}

// resolve spells out the references in a schema, whose names are those of Go types and may
// change. A reference to a schema from inside itself becomes an empty schema.
func (d openAPI) resolve(s *schema, inside []string) *schema {
	switch {
	case s == nil:
		return nil
	case slices.Contains(inside, s.Ref):
		return &schema{}
	case s.Ref != "":
		name := strings.TrimPrefix(s.Ref, "#/components/schemas/")
		return d.resolve(d.Components.Schemas[name], append(slices.Clone(inside), s.Ref))
	}
	whole := *s
	whole.Items = d.resolve(s.Items, inside)
	whole.AdditionalProperties = d.resolve(s.AdditionalProperties, inside)
	whole.Properties = map[string]*schema{}
	for name, property := range s.Properties {
		whole.Properties[name] = d.resolve(property, inside)
	}
	whole.OneOf = nil
	for _, choice := range s.OneOf {
		whole.OneOf = append(whole.OneOf, d.resolve(choice, inside))
	}
	return &whole
}

// action returns the action that a request's schema is for, or "".
func (s *schema) action() string {
	if action := s.Properties["action"]; action != nil {
		return action.Const
	}
	return ""
}

// describe adds the type of everything in a schema that has no references.
func (s *schema) describe(f *facts, path string) {
	if s == nil {
		return
	}
	f.add("%s exists", path)
	f.add("%s has the type %q", path, s.Type)
	for _, value := range s.Enum {
		f.add("%s may be %s", path, value)
	}
	for _, name := range s.Required {
		f.require("%s requires %s", path, name)
	}
	s.Items.describe(f, path+"[]")
	s.AdditionalProperties.describe(f, path+".*")
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		s.Properties[name].describe(f, path+"."+name)
	}
	for _, choice := range s.OneOf {
		choice.describe(f, path+"("+choice.action()+")")
	}
}
