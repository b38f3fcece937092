package codec

import (
	"fmt"

	"github.com/penstock-connect/penstock/connect"
)

// idOf returns a schema's number, and defines the schema if no equal one has been sent.
func (w *Writer) idOf(s *connect.Schema) int {
	id, known := w.byPointer[s]
	if known || s == nil || !w.enter() {
		return id
	}
	outer := w.body
	w.body = nil
	w.define(s)
	definition := w.body
	w.body = outer
	if w.depth--; w.err != nil {
		return 0
	}
	if w.byContent == nil {
		w.byContent = map[string]int{}
	}
	if w.byPointer == nil || len(w.byPointer) > maxSchemas {
		w.byPointer = map[*connect.Schema]int{}
	}
	if id, known = w.byContent[string(definition)]; !known {
		id = len(w.byContent) + 1
		w.byContent[string(definition)] = id
		w.definitions = append(append(w.definitions, define), definition...)
	}
	w.byPointer[s] = id
	return id
}

func (w *Writer) define(s *connect.Schema) {
	textOrNull := func(text string) {
		if text == "" {
			w.Count(-1)
		} else {
			w.Text(text)
		}
	}
	w.Text(string(s.Type))
	w.Flag(s.Optional)
	textOrNull(s.Name)
	w.Count(s.Version)
	textOrNull(s.Doc)
	w.Count(len(s.Parameters))
	for _, p := range s.Parameters {
		w.Text(p.Name)
		w.Text(fmt.Sprint(p.Value))
	}
	w.Count(w.idOf(s.Keys))
	w.Count(w.idOf(s.Values))
	w.Count(len(s.Fields))
	for _, field := range s.Fields {
		w.Text(field.Name)
		w.Count(w.idOf(field.Schema))
	}
	w.value(s, s.Default)
}
