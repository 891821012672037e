package importer

import (
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
)

// partReader reads a part, and returns the members that it has no place for. If
// it cannot, problem says why.
type partReader func(object) (p engine.Part, rest object, problem string)

// takeParts reads a list of parts into e, and returns what is left of it for the
// source record, or nil for nothing. So content is stored once, where admission
// can see it.
func (e *event) takeParts(list []jsontext.Value, read partReader) jsontext.Value {
	left, anyLeft := make([]jsontext.Value, len(list)), false
	for i, entry := range list {
		p, rest, problem := read(objectOf(entry))
		if left[i] = entry; problem == "" && e.addPart(i, p) {
			left[i] = encode(rest)
		} else if problem != "" && i < engine.MaxEntries {
			e.flaw("bad_part", "part %d %s, and is kept only in the source record", i+1, problem)
		}
		anyLeft = anyLeft || string(left[i]) != "{}"
	}
	if !anyLeft {
		return nil
	}
	return encode(left)
}

// takeContent reads the parts of a message or an artifact, which is e's source.
func (e *event) takeContent(read partReader) {
	o := objectOf(jsontext.Value(e.Source))
	if o == nil {
		e.reject("malformed", "a message or an artifact is not a JSON object")
	} else if list := e.list(o, "parts"); len(list) > 0 {
		if o["parts"] = e.takeParts(list, read); o["parts"] == nil {
			delete(o, "parts")
		}
		e.Source = encode(o)
	}
}

func isString(v jsontext.Value) bool { return v.Kind() == '"' }

// leanPart keeps data as the string that it is: lean-ctx gives it no encoding.
func leanPart(o object) (engine.Part, object, string) {
	switch kind := o.text("type"); {
	case kind == "text" && isString(o["text"]):
		return engine.Part{Type: kind, Text: o.text("text")}, o.without("type", "text"), ""
	case kind == "data" && o.has("data"):
		return engine.Part{Type: kind, Data: compact(o["data"]), MediaType: o.text("mime_type")}, o.without("type", "data", "mime_type"), ""
	case kind == "file":
		p := engine.Part{Type: kind, Name: o.text("name"), MediaType: o.text("mime_type"), URI: o.text("uri")}
		if o.has("data") {
			p.Content = []byte(plain(o["data"]))
		}
		return p, o.without("type", "name", "mime_type", "uri", "data"), ""
	}
	return engine.Part{}, nil, "is not text, data or a file"
}

// a2aPart goes by the members, which tell both versions apart without their tags.
func a2aPart(o object) (p engine.Part, rest object, problem string) {
	o = camel(o)
	rest, p.MediaType = o.without("kind", "type", "mediaType"), o.text("mediaType")
	switch {
	case isString(o["text"]):
		p.Type, p.Text = "text", o.text("text")
		return p, rest.without("text"), ""
	case o.has("data"):
		p.Type, p.Data = "data", compact(o["data"])
		return p, rest.without("data"), ""
	case o.has("file"):
		file := camel(o.object("file"))
		p.MediaType, p.Name = file.text("mimeType"), file.text("name")
		if rest["file"] = encode(file.without("mimeType", "name", "bytes", "uri")); string(rest["file"]) == "{}" {
			delete(rest, "file")
		}
		return p, rest, fillFile(&p, file["bytes"], file["uri"])
	}
	p.Name = o.text("filename")
	return p, rest.without("filename", "raw", "url"), fillFile(&p, o["raw"], o["url"])
}

func fillFile(p *engine.Part, content, uri jsontext.Value) (problem string) {
	p.Type, p.URI = "file", plain(uri)
	if !isString(content) && !isString(uri) {
		return "has no text, data, content or URI"
	} else if present(content) {
		// Protobuf's JSON allows either alphabet, with or without padding.
		text := strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(plain(content))
		var err error
		if p.Content, err = base64.RawStdEncoding.DecodeString(text); err != nil {
			return "has content that is not base64"
		}
	}
	return ""
}
