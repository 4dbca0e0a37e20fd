// Package formula owns the expressions of factory machines, and the templates that put their values
// into prompts and commands.
package formula

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

const (
	maxSource, maxNodes = 4 << 10, 500
	// MaxBytes bounds a value as text, and a template that is filled in.
	MaxBytes = 4 << 20
	// MaxJSON bounds a value as JSON.
	MaxJSON = 64 << 20
)

// ErrTooLarge refuses a value that is past MaxJSON.
var ErrTooLarge = errors.New("it is larger than 64 MiB as JSON: pass a file's name in its place")

// Env holds the values that expressions name.
type Env = map[string]any

// Ref is a name that an expression reads, with the field that it takes from it, if any.
type Ref struct{ Name, Field string }

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	Source string
	Refs   []Ref
	// Fields names all that it takes from any value.
	Fields  []string
	program *vm.Program
}

// Compile takes an expression, bare or between {{ and }}.
func Compile(source string) (*Expr, error) {
	source = strings.TrimSpace(source)
	if inner, ok := strings.CutPrefix(source, "{{"); ok && strings.HasSuffix(inner, "}}") {
		source = strings.TrimSpace(strings.TrimSuffix(inner, "}}"))
	}
	if len(source) > maxSource {
		return nil, fmt.Errorf("an expression has at most %d bytes", maxSource)
	}
	program, err := expr.Compile(source, append(metering(), expr.MaxNodes(maxNodes), expr.Optimize(false))...)
	if err != nil {
		return nil, explain(source, err)
	}
	written, err := parser.Parse(source)
	if err != nil {
		return nil, explain(source, err)
	}
	found := &inspector{Expr: &Expr{Source: source, program: program}}
	if ast.Walk(&written.Node, found); found.err != nil {
		return nil, explain(source, found.err)
	}
	return found.Expr, nil
}

func explain(source string, err error) error {
	if at, ok := errors.AsType[*file.Error](err); ok {
		err = errors.New(at.Message)
	}
	return fmt.Errorf("in `%.200s`: %.300s", source, err.Error())
}

// inspector gets each node after its children.
type inspector struct {
	*Expr
	err error
}

func (v *inspector) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		v.Refs = append(v.Refs, Ref{Name: n.Value})
	case *ast.MemberNode:
		if field, ok := n.Property.(*ast.StringNode); ok {
			v.Fields = append(v.Fields, field.Value)
			if _, ok := n.Node.(*ast.IdentifierNode); ok {
				v.Refs[len(v.Refs)-1].Field = field.Value
			}
		}
	case *ast.VariableDeclaratorNode:
		v.err = errors.New("let is not supported")
	}
}

// Reads reports whether the expression has both a name and a field in it.
func (e *Expr) Reads(name, field string) bool {
	return slices.Contains(e.Fields, field) && slices.ContainsFunc(e.Refs, func(r Ref) bool { return r.Name == name })
}

// Eval returns the expression's value.
func (e *Expr) Eval(env Env) (any, error) {
	env = maps.Clone(env)
	env[meterName] = &meter{}
	value, err := (&vm.VM{MemoryBudget: maxGrowth}).Run(e.program, env)
	if err != nil {
		return nil, explain(e.Source, err)
	}
	return value, nil
}

// Holds evaluates a guard. A nil one holds.
func (e *Expr) Holds(env Env) (bool, error) {
	if e == nil {
		return true, nil
	}
	value, err := e.Eval(env)
	holds, ok := value.(bool)
	if err == nil && !ok {
		err = fmt.Errorf("`%.200s` must be true or false, but is %.100s", e.Source, show(value))
	}
	return holds, err
}

// JSON returns the expression's value as JSON.
func (e *Expr) JSON(env Env) (json.RawMessage, error) {
	value, err := e.Eval(env)
	if err != nil {
		return nil, err
	}
	raw, err := encodeBounded(value)
	if err != nil {
		return nil, explain(e.Source, err)
	}
	return raw, nil
}

// Text returns a string as it is, and any other value as JSON. To have no value is an error.
func (e *Expr) Text(env Env) (string, error) {
	value, err := e.Eval(env)
	if text, ok := value.(string); ok || err != nil {
		return text, err
	} else if value == nil {
		return "", fmt.Errorf("`%.200s` has no value: where that may be, add `?? \"\"`", e.Source)
	}
	raw, err := encodeBounded(value)
	if err != nil {
		return "", explain(e.Source, err)
	}
	return string(raw), nil
}

// Encode returns a value as JSON that a person or a model can read.
func Encode(value any) (json.RawMessage, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(b.Bytes()), err
}

// encodeBounded is Encode for an expression's value, which may hold one large text many times.
func encodeBounded(value any) (json.RawMessage, error) {
	if jsonBytes(reflect.ValueOf(value)) > MaxJSON {
		return nil, ErrTooLarge
	}
	return Encode(value)
}

func show(value any) []byte {
	raw, _ := encodeBounded(value) // It is only for a message.
	return raw
}

// Decode returns JSON as the values that expressions work on. A whole number keeps its digits.
func Decode(raw json.RawMessage) (value any, err error) {
	if len(raw) == 0 {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return withNumbers(value), err
}

func withNumbers(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			v[key] = withNumbers(member)
		}
	case []any:
		for i, item := range v {
			v[i] = withNumbers(item)
		}
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return int(n)
		} else if f, err := v.Float64(); err == nil && strings.ContainsAny(v.String(), ".eE") {
			return f
		}
	}
	return value
}
