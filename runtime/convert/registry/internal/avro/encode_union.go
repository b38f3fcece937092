package avro

import (
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// maxDiscarded bounds the search among unions of records inside such unions, which can double with each level.
const maxDiscarded = 200_000

var errTwoBranches = errors.New("a union has a value in more than one field")

func errLongSearch() error {
	return fmt.Errorf("no union branch fits after %d values were tried", maxDiscarded)
}

// unionStruct writes the one field that is set in a struct that stands for a union.
func (e *encoder) unionStruct(dst []byte, n *node, s *connect.Schema, v *connect.Struct) (_ []byte, err error) {
	set := -1
	for i, member := range v.Values {
		if member != nil && set >= 0 {
			return nil, errTwoBranches
		}
		if member != nil {
			set = i
		}
	}
	for i := 0; set < 0 && i < len(v.Values); i++ {
		if e.member(s, v, i) != nil {
			set = i
		}
	}
	if set < 0 {
		return e.value(dst, n, nil, nil)
	}
	if e.depth >= maxDepth {
		return nil, errTooDeep()
	}
	member, value := s.Fields[set].Schema, e.member(s, v, set)
	if _, isStruct := value.(*connect.Struct); n.kind == kindUnion && (!isStruct || member != nil && !isUnion(member)) {
		if n.null >= 0 && n.null <= set {
			set++
		}
		return e.union(dst, n, member, value, set)
	}
	e.depth++
	dst, err = e.value(dst, n, member, value)
	e.depth--
	return dst, err
}

// union writes value as the best branch that takes it whole. Among equals, the
// branch at likely comes first, and then the schema's order decides.
func (e *encoder) union(dst []byte, n *node, s *connect.Schema, value any, likely int) ([]byte, error) {
	if value == nil && n.null >= 0 {
		return appendLong(dst, int64(n.null)), nil
	}
	var failure error
	for want := 2*sameName + 1; want >= 2*convertible; want-- {
		for i, branch := range n.branches {
			if (i == likely) != (want%2 == 1) || e.fit(branch, s, value) != want/2 {
				continue
			}
			before := e.written
			out, err := e.value(appendLong(dst, int64(i)), branch, s, value)
			if err == nil {
				return out, nil
			}
			e.discarded += e.written - before
			if e.written = before; e.discarded > maxDiscarded {
				return nil, errLongSearch()
			}
			if failure == nil {
				failure = err
			}
		}
	}
	if failure == nil {
		failure = mismatch(n, value)
	}
	return nil, failure
}

// How well a union's branch fits a value.
const (
	unfit = iota
	convertible
	sameType
	sameName
)

func (e *encoder) fit(n *node, s *connect.Schema, value any) int {
	k, isNumeric := naturalKind(value), n.kind >= kindInt && n.kind <= kindDouble || n.logical == logicalDecimal
	converts := false
	switch value.(type) {
	case connect.Decimal:
		if converts = isNumeric; n.logical == logicalDecimal {
			k = n.kind
		}
	case time.Time:
		if converts = timeUnit(n.logical) != 0; converts && s != nil && n.logical == avroLogical(s.Name) {
			k = n.kind
		}
	case string:
		converts = n.kind == kindEnum || s == nil && (n.kind == kindBytes || n.kind == kindFixed || timeUnit(n.logical) != 0)
	case []byte:
		converts = n.kind == kindFixed
	case *connect.Map:
		converts = n.kind == kindRecord || n.kind == kindArray && n.items.isEntry
	default:
		converts = isNumeric && k >= kindInt && k <= kindDouble
	}
	switch {
	case n.kind == kindNull || k != n.kind && !converts:
		return unfit
	case s != nil && n.name != "" && (n.name == s.Name || n.name == param(s, e.enumKey())):
		return sameName
	case k == n.kind:
		return sameType
	}
	return convertible
}

// naturalKind is the kind that holds a value as it is, or null if there is none.
func naturalKind(value any) kind {
	switch value.(type) {
	case bool:
		return kindBoolean
	case int8, int16, int32:
		return kindInt
	case int64:
		return kindLong
	case float32:
		return kindFloat
	case float64:
		return kindDouble
	case []byte:
		return kindBytes
	case string:
		return kindString
	case []any:
		return kindArray
	case *connect.Map:
		return kindMap
	case *connect.Struct:
		return kindRecord
	}
	return kindNull
}
