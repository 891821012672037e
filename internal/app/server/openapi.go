package server

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

// document is OpenAPI 3.1. It is made from the routes and the engine's actions.
type document struct {
	OpenAPI    string                           `json:"openapi"`
	Info       map[string]string                `json:"info"`
	Security   []map[string][]string            `json:"security"`
	Paths      map[string]map[string]*operation `json:"paths"`
	Components struct {
		SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
		Schemas         api.Schemas                  `json:"schemas"`
	} `json:"components"`
}

// operation is OpenAPI's description of one route.
type operation struct {
	ID          string                `json:"operationId"`
	Summary     string                `json:"summary"`
	InApply     bool                  `json:"x-apply,omitzero"` // apply takes ID as an action
	Access      api.Access            `json:"x-access"`
	Security    []map[string][]string `json:"security,omitzero"`
	Parameters  []parameter           `json:"parameters,omitempty"`
	RequestBody *body                 `json:"requestBody,omitzero"`
	Responses   map[string]*body      `json:"responses"`
}

// parameter is OpenAPI's description of a value in the path, the query or a header.
type parameter struct {
	Name     string      `json:"name"`
	In       string      `json:"in"`
	Required bool        `json:"required,omitzero"`
	Schema   *api.Schema `json:"schema"`
}

// body is OpenAPI's description of a request's body or of a response.
type body struct {
	Description string                            `json:"description"`
	Content     map[string]map[string]*api.Schema `json:"content"`
}

func newBody(description, mediaType string, schema *api.Schema) *body {
	if mediaType != api.JSON && mediaType != api.Lines {
		schema = &api.Schema{Type: "string"}
	}
	if mediaType == api.Bytes {
		schema.Format = "binary"
	}
	return &body{description, map[string]map[string]*api.Schema{mediaType: {"schema": schema}}}
}

func (s *Server) describe() *document {
	d := &document{
		OpenAPI: "3.1.0", Info: map[string]string{"title": "Task Journal", "version": "1"},
		Security: []map[string][]string{{"token": {}}}, Paths: map[string]map[string]*operation{},
	}
	schemas := api.Schemas{}
	d.Components.Schemas, d.Components.SecuritySchemes = schemas, map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}}
	describeRequests(schemas)
	for _, r := range s.routes {
		if d.Paths[r.Path] == nil {
			d.Paths[r.Path] = map[string]*operation{}
		}
		d.Paths[r.Path][strings.ToLower(r.Method)] = describeRoute(r, schemas)
	}
	code := schemas["engine.Error"].Properties["code"]
	for _, info := range engine.Codes() {
		code.Enum = append(code.Enum, string(info.Code))
	}
	return d
}

func describeRoute(r *api.Route, schemas api.Schemas) *operation {
	op := &operation{ID: r.Name, InApply: slices.Contains(api.RouteActions(), r.Name), Summary: r.Summary, Access: r.Access, Responses: map[string]*body{
		"200": newBody("The result", r.Gives, schemas.Of(r.ResultType)), "default": newBody("A refusal", api.JSON, schemas.Of(reflect.TypeFor[api.Refusal]())),
	}}
	for _, p := range r.Params() {
		param := parameter{Name: p.Name, In: map[bool]string{true: "path", false: "query"}[p.InPath], Required: p.InPath, Schema: schemas.Of(p.Type)}
		if p.Type.Kind() == reflect.Map {
			param.Schema = &api.Schema{Type: "array", Items: &api.Schema{Type: "string", Description: "KEY=VALUE"}}
		} else if p.Repeated != nil {
			param.Schema = &api.Schema{Type: "array", Items: param.Schema, Description: "Any of these values"}
		}
		op.Parameters = append(op.Parameters, param)
	}
	if r.Past {
		op.Parameters = append(op.Parameters, parameter{Name: "at", In: "query", Schema: schemas.Of(reflect.TypeFor[engine.Point]())})
	}
	if r.Gives == api.Stream {
		op.Parameters = append(op.Parameters, parameter{Name: "Last-Event-ID", In: "header", Schema: &api.Schema{Type: "string"}})
	}
	if r.Access == api.Public {
		op.Security = []map[string][]string{}
	}
	switch {
	case r.Path == api.AwaitClaim.Path:
		op.RequestBody = newBody("A claim", r.Takes, api.Ref("request.inbox.claim"))
	case r.Path == api.WriteOutput.Path:
		op.RequestBody = newBody("The output", r.Takes, schemas.Of(reflect.TypeFor[engine.OutputWrite]()))
	case r.Takes != "":
		op.RequestBody = newBody("What to do", r.Takes, api.Ref("request"))
	}
	return op
}

// describeRequests adds a schema for each action, and "request", which is any one of them.
func describeRequests(schemas api.Schemas) {
	request, command := &api.Schema{}, &api.Schema{}
	add := func(name string, s *api.Schema) {
		s.Properties["action"], s.Required, s.Closed = &api.Schema{Type: "string", Const: name}, append([]string{"action"}, s.Required...), new(false)
		maps.Copy(s.Properties, map[string]*api.Schema{"key": {Type: "string"}, "request_id": {Type: "string"}, "schema": {Type: "string", Const: engine.RequestSchema}})
		schemas["request."+name], request.OneOf = s, append(request.OneOf, api.Ref("request."+name))
	}
	for _, a := range engine.Actions() {
		s := schemas.Object(reflect.TypeOf(a.Command))
		s.Description = a.Summary + ". Roles: " + strings.Join(a.Roles, ", ")
		add(a.Name, s)
		if a.Batchable {
			command.OneOf = append(command.OneOf, api.Ref("request."+a.Name))
		}
	}
	add("batch", &api.Schema{Type: "object", Description: "Its commands are atomic, and have no key, request_id or schema of their own", Required: []string{"commands"},
		Properties: map[string]*api.Schema{"commands": {Type: "array", Items: command}}})
	schemas["request"] = request
}
