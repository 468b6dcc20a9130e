package wire

import "reflect"

// Shape returns a hash of the fields that a T has on the wire. Two programs can exchange a T if their hashes agree.
func Shape[T any]() uint64 {
	s := shape{hash: fnvOffset, open: map[reflect.Type]bool{}}
	s.addType(reflect.TypeFor[T]())
	return s.hash
}

// These are FNV-1a's, whose package would be new to the core.
const fnvOffset, fnvPrime = 14695981039346656037, 1099511628211

type shape struct {
	hash uint64
	// open holds the types that are being added, since one may contain itself.
	open map[reflect.Type]bool
}

func (s *shape) add(word string) {
	for _, b := range []byte(word + " ") {
		s.hash = (s.hash ^ uint64(b)) * fnvPrime
	}
}

func (s *shape) addType(t reflect.Type) {
	s.add(t.Kind().String())
	if s.open[t] {
		return
	}
	s.open[t] = true
	defer delete(s.open, t)
	switch t.Kind() {
	case reflect.Struct:
		for i := range t.NumField() {
			if field := t.Field(i); field.IsExported() {
				s.add(field.Name)
				s.addType(field.Type)
			}
		}
		s.add("end")
	case reflect.Map:
		s.addType(t.Key())
		s.addType(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		s.addType(t.Elem())
	default:
	}
}
