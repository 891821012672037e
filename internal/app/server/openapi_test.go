package server_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/internal/app/server"
)

var update = flag.Bool("update", false, "rewrite what docs/ has from the code")

type document struct {
	text  jsontext.Value
	Paths map[string]map[string]struct {
		ID      string `json:"operationId"`
		InApply bool   `json:"x-apply"`
		Summary string `json:"summary"`
		Access  string `json:"x-access"`
	} `json:"paths"`
}

func (s *site) document() (d document) {
	d.text = []byte(s.call(s.admin, "GET /v1/openapi.json", "").text)
	must(s.T, json.Unmarshal(d.text, &d))
	return d
}

func (d document) routes() (all []string) {
	for _, path := range slices.Sorted(maps.Keys(d.Paths)) {
		for _, method := range slices.Sorted(maps.Keys(d.Paths[path])) {
			all = append(all, strings.ToUpper(method)+" "+path)
		}
	}
	return all
}

// validator checks JSON against the schema at a pointer. It closes every object, so
// that a field which the document lacks is an error.
func (d document) validator(t *testing.T) func(pointer, text string) error {
	t.Helper()
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(bytes.ReplaceAll(d.text, []byte(`"properties":{`), []byte(`"additionalProperties":false,"properties":{`))))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	must(t, compiler.AddResource("urn:api", parsed))
	return func(pointer, text string) error {
		schema, err := compiler.Compile("urn:api#" + pointer)
		must(t, err)
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		must(t, err)
		return schema.Validate(value)
	}
}

func TestTheOpenAPIDocumentHoldsForEveryAnswerAndCommand(t *testing.T) {
	s := start(t, server.Options{})
	blanks, validate := s.furnish(), s.document().validator(t)
	do(t, s.local, engine.CreateTask{To: "bot", Description: "d"})
	for _, r := range routes {
		method, path, _ := strings.Cut(r.route, " ")
		at := "/paths/" + url.PathEscape(strings.ReplaceAll(path, "/", "~1")) + "/" + strings.ToLower(method) + "/responses/"
		if a := s.call(s.admin, blanks.Replace(fill(r.route, r.call)), blanks.Replace(r.body)); a.header.Get("Content-Type") == api.JSON && path != api.OpenAPI.Path {
			must(t, validate(at+"200/content/application~1json/schema", a.text))
		}
		a := s.call(s.admin, blanks.Replace(fill(r.route, strings.Split(r.call, "?")[0]+"?nonsense=1")), r.body)
		s.want(a, http.StatusBadRequest, engine.InvalidRequest)
		must(t, validate(at+"default/content/application~1json/schema", a.text))
	}
	for _, a := range engine.Actions() {
		for i, c := range []engine.Command{a.Command, engine.Batch{Commands: []engine.Command{a.Command}}} {
			text, err := engine.FormatRequest(engine.Request{Command: c, Key: "k"})
			must(t, err)
			_, err = engine.ParseRequest(text)
			must(t, err)
			// Only a field that must be given is null in a zero command.
			err = validate("/components/schemas/request", strings.NewReplacer(`"exit_status":null`, `"exit_status":0`, `"limit":null`, `"limit":1`, `"expect_rev":null`, `"expect_rev":0`, `"older_than":null`, `"older_than":"1s"`).Replace(string(text)))
			if allowed := i == 0 || a.Batchable; allowed != (err == nil) {
				t.Errorf("the document says of %s: %v", text, err)
			}
		}
	}
	for _, refused := range []string{`{"action":"task.move","id":"t","state":"working","actor":"x"}`, `{"action":"task.move","id":"t"}`} {
		if validate("/components/schemas/request", refused) == nil {
			t.Errorf("the document takes %s, which the server refuses", refused)
		}
	}
}

func TestTheDocsHaveTheRoutesRolesAndDocumentOfTheCode(t *testing.T) {
	d := start(t, server.Options{}).document()
	routeRows, roleRows := "| Route | In `apply` | Gives | For |\n|---|---|---|---|\n", "| Role | Actions |\n|---|---|\n"
	names := map[string]bool{}
	for _, a := range engine.Actions() {
		names[a.Name] = true
	}
	for _, route := range d.routes() {
		method, path, _ := strings.Cut(route, " ")
		op := d.Paths[path][strings.ToLower(method)]
		if op.ID == "" || names[op.ID] {
			t.Errorf("the name of %s is missing, or is that of an action or of another route", route)
		}
		names[op.ID] = true
		action := map[bool]string{true: "`" + op.ID + "`"}[op.InApply]
		routeRows += fmt.Sprintf("| `%s` | %s | %s | %s |\n", route, action, op.Summary, op.Access)
	}
	for _, role := range engine.Roles() {
		var names []string
		for _, a := range engine.Actions() {
			if slices.Contains(a.Roles, role) {
				names = append(names, "`"+a.Name+"`")
			}
		}
		roleRows += fmt.Sprintf("| %s | %s |\n", role, strings.Join(names, " "))
	}
	must(t, d.text.Indent(jsontext.WithIndent(" ")))
	page, err := os.ReadFile("../../../docs/server.md")
	must(t, err)
	for name, rows := range map[string]string{"routes": routeRows, "roles": roleRows} {
		opening := "<!-- generated: " + name + " -->\n"
		page = regexp.MustCompile(`(?s)`+opening+`.*?<!-- end -->`).ReplaceAllLiteral(page, []byte(opening+rows+"<!-- end -->"))
	}
	for name, want := range map[string][]byte{"../../../docs/server.md": page, "../../../docs/openapi.json": d.text} {
		if *update {
			must(t, os.WriteFile(name, want, 0o644))
		} else if got, _ := os.ReadFile(name); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date; run go test ./internal/app/server -run Docs -update", name)
		}
	}
}
