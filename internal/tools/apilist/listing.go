package main

import (
	"bytes"
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// listing holds the exported names of a module, and the types that they mention.
type listing struct {
	module string
	files  map[*types.Package]*file
	seen   map[types.Object]bool
}

// file is one package's part of a listing.
type file struct {
	*listing
	pkg     *types.Package
	imports map[string]string // paths, by name
	decls   map[string]string // by name; a type's methods go with it
}

// declare lists an object, if it is the module's own.
func (l *listing) declare(obj types.Object) {
	pkg := obj.Pkg()
	if pkg == nil || l.seen[obj] || !strings.HasPrefix(pkg.Path()+"/", l.module+"/") {
		return
	}
	l.seen[obj] = true
	if l.files[pkg] == nil {
		l.files[pkg] = &file{listing: l, pkg: pkg, imports: map[string]string{}, decls: map[string]string{}}
	}
	f := l.files[pkg]
	switch obj := obj.(type) {
	case *types.Const:
		f.decls[obj.Name()] = f.constant(obj)
	case *types.Var:
		f.decls[obj.Name()] = "var " + obj.Name() + " " + f.spell(obj.Type())
	case *types.Func:
		f.decls[obj.Name()] = "func " + f.signature(obj)
	case *types.TypeName:
		f.decls[obj.Name()] = f.typeDecl(obj)
	}
}

// reach declares the named types within t.
func (l *listing) reach(t types.Type) {
	switch t := t.(type) {
	case interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		l.declare(t.Obj())
		for arg := range t.TypeArgs().Types() {
			l.reach(arg)
		}
	case *types.Map:
		l.reach(t.Key())
		l.reach(t.Elem())
	case interface{ Elem() types.Type }:
		l.reach(t.Elem())
	case *types.Signature:
		for param := range t.TypeParams().TypeParams() {
			l.reach(param.Constraint())
		}
		for _, v := range slices.AppendSeq(slices.Collect(t.Params().Variables()), t.Results().Variables()) {
			l.reach(v.Type())
		}
	case *types.Struct:
		for field := range t.Fields() {
			l.reach(field.Type())
		}
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			l.reach(embedded)
		}
		for method := range t.ExplicitMethods() {
			l.reach(method.Type())
		}
	case *types.Union:
		for term := range t.Terms() {
			l.reach(term.Type())
		}
	}
}

func (f *file) source() ([]byte, error) {
	var b bytes.Buffer
	fmt.Fprintf(&b, "package %s\n\n", f.pkg.Name())
	for _, name := range slices.Sorted(maps.Keys(f.imports)) {
		fmt.Fprintf(&b, "import %s %q\n", name, f.imports[name])
	}
	for _, name := range slices.Sorted(maps.Keys(f.decls)) {
		fmt.Fprintln(&b, f.decls[name])
	}
	return format.Source(b.Bytes())
}

// qualify imports pkg under a name that is free.
func (f *file) qualify(pkg *types.Package) string {
	if pkg == f.pkg {
		return ""
	}
	name := pkg.Name()
	for f.pkg.Scope().Lookup(name) != nil || f.imports[name] != "" && f.imports[name] != pkg.Path() {
		name += "_"
	}
	f.imports[name] = pkg.Path()
	return name
}

func (f *file) spell(t types.Type) string {
	f.reach(t)
	return types.TypeString(t, f.qualify)
}

// signature drops the parameters of an unexported method, which matters only for
// the interfaces that it satisfies.
func (f *file) signature(fn *types.Func) string {
	if !fn.Exported() {
		return fn.Name() + "()"
	}
	sig := fn.Signature()
	return fn.Name() + f.typeParams(sig.TypeParams()) + f.tuple(sig.Params(), sig.Variadic()) + f.tuple(sig.Results(), false)
}

// tuple leaves out names, which are no promise and which the compiler may make up.
func (f *file) tuple(vars *types.Tuple, variadic bool) string {
	var spelled []string
	for v := range vars.Variables() {
		spelled = append(spelled, f.spell(v.Type()))
	}
	if last := len(spelled) - 1; variadic {
		spelled[last] = "..." + strings.TrimPrefix(spelled[last], "[]")
	}
	return "(" + strings.Join(spelled, ", ") + ")"
}

func (f *file) constant(c *types.Const) string {
	value := c.Val().ExactString()
	if c.Val().Kind() == constant.Float {
		value = "1.0 * " + value // It may be a fraction of two integers.
	}
	basic, ok := c.Type().(*types.Basic)
	if !ok || basic.Info()&types.IsUntyped == 0 {
		return fmt.Sprintf("const %s %s = %s", c.Name(), f.spell(c.Type()), value)
	}
	if basic.Kind() == types.UntypedRune {
		value = `'\x00' + ` + value
	}
	return fmt.Sprintf("const %s = %s", c.Name(), value)
}

func (f *file) typeDecl(obj *types.TypeName) string {
	decl := "type " + obj.Name()
	switch t := obj.Type().(type) {
	case *types.Alias:
		decl += f.typeParams(t.TypeParams()) + " = " + f.spell(t.Rhs())
	case *types.Named:
		decl += f.typeParams(t.TypeParams()) + " " + f.underlying(t)
		for _, m := range slices.SortedFunc(t.Methods(), func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) }) {
			if m.Exported() || f.seals(m) {
				decl += fmt.Sprintf("\nfunc (%s) %s", f.spell(m.Signature().Recv().Type()), f.signature(m))
			}
		}
	}
	return decl
}

func (f *file) typeParams(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var params string
	for param := range list.TypeParams() {
		params += param.Obj().Name() + " " + f.spell(param.Constraint()) + ","
	}
	return "[" + params + "]"
}

// seals reports whether an exported interface asks for the unexported method m.
func (f *file) seals(m *types.Func) bool {
	return slices.ContainsFunc(f.pkg.Scope().Names(), func(name string) bool {
		obj := f.pkg.Scope().Lookup(name)
		if !obj.Exported() || !types.IsInterface(obj.Type()) {
			return false
		}
		wanted, _, _ := types.LookupFieldOrMethod(obj.Type(), false, f.pkg, m.Name())
		return wanted != nil && types.Identical(wanted.Type(), m.Type())
	})
}

func (f *file) underlying(t *types.Named) string {
	switch u := t.Underlying().(type) {
	case *types.Struct:
		return "struct {" + f.fields(u) + "}"
	case *types.Interface:
		var members string
		for embedded := range u.EmbeddedTypes() {
			members += "\n" + f.spell(embedded)
		}
		for m := range u.ExplicitMethods() {
			members += "\n" + f.signature(m)
		}
		return "interface {" + members + "}"
	default:
		return f.spell(u)
	}
}

// fields puts one blank field in place of the unexported ones. All that a user
// can tell of them is whether they let the struct be compared.
func (f *file) fields(s *types.Struct) string {
	var shown, blank string
	for field := range s.Fields() {
		switch {
		case field.Embedded():
			shown += "\n" + f.spell(field.Type())
		case field.Exported():
			shown += "\n" + field.Name() + " " + f.spell(field.Type())
		case !types.Comparable(field.Type()):
			blank = "\n_ func()"
		case blank == "":
			blank = "\n_ int"
		}
	}
	return shown + blank
}
