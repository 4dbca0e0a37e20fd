package formula

import (
	"fmt"
	"reflect"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

const (
	// maxWork bounds one evaluation: the bytes of all that it builds, with valueCost for each value.
	maxWork, valueCost = 256 << 20, 64
	// maxGrowth is the library's bound, on the bytes and the items that are added to any values.
	maxGrowth = 4 * MaxBytes
	// meterName is that of the evaluation's meter in its Env. No state can have it.
	meterName = "$meter"
)

var errTooMuchWork = fmt.Errorf("it builds more than %d MiB of values", maxWork>>20)

// meter counts an evaluation's work. The library bounds new strings and lists, but neither time nor
// the size of a value that holds one large text many times.
type meter struct{ spent int }

func (m *meter) charge(bytes int) error {
	if m.spent += bytes; m.spent > maxWork {
		return errTooMuchWork
	}
	return nil
}

func (m *meter) weigh(v reflect.Value) (err error) {
	switch err = m.charge(valueCost); v.Kind() {
	case reflect.Interface:
		m.spent -= valueCost
		return m.weigh(v.Elem())
	case reflect.String:
		return m.charge(v.Len())
	case reflect.Slice:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = m.weigh(v.Index(i))
		}
	case reflect.Map:
		for members := v.MapRange(); err == nil && members.Next(); {
			if err = m.weigh(members.Key()); err == nil {
				err = m.weigh(members.Value())
			}
		}
	}
	return err
}

// jsonBytes is about the size of a value as JSON, where a text may take six times its own. It stops
// counting past MaxJSON.
func jsonBytes(v reflect.Value) int {
	size := 2
	switch v.Kind() {
	case reflect.Interface:
		return jsonBytes(v.Elem())
	case reflect.String:
		for _, b := range []byte(v.String()) {
			if size++; b == '\n' || b == '\r' || b == '\t' || b == '"' || b == '\\' {
				size++
			} else if b < ' ' {
				size += len(`u0000`)
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && size <= MaxJSON; i++ {
			size += jsonBytes(v.Index(i))
		}
	case reflect.Map:
		for members := v.MapRange(); size <= MaxJSON && members.Next(); {
			size += jsonBytes(members.Key()) + jsonBytes(members.Value())
		}
	}
	return size
}

// metering returns the options that pass whatever an expression builds through its meter.
func metering() []expr.Option {
	return []expr.Option{
		expr.Patch(patcher{}),
		expr.Function("$built", func(args ...any) (any, error) { return args[1], args[0].(*meter).weigh(reflect.ValueOf(args[1])) }),
	}
}

// patcher gets each node after its children.
type patcher struct{}

func (patcher) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		// So a state can have the name of a function, such as sum or join.
		ast.Patch(node, lookUp(n.Value))
	case *ast.PredicateNode:
		n.Node = metered(n.Node)
	case *ast.BuiltinNode, *ast.ArrayNode, *ast.MapNode:
		ast.Patch(node, metered(n))
	case *ast.BinaryNode:
		// A comparison can take as long as its operands are large.
		if n.Operator != "??" && n.Operator != "&&" && n.Operator != "||" && n.Operator != "and" && n.Operator != "or" {
			n.Left, n.Right = metered(n.Left), metered(n.Right)
		}
	}
}

func lookUp(name string) ast.Node {
	return &ast.MemberNode{Node: &ast.IdentifierNode{Value: "$env"}, Property: &ast.StringNode{Value: name}}
}

func metered(value ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: "$built"}, Arguments: []ast.Node{lookUp(meterName), value}}
}
