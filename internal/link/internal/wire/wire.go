// Package wire carries a value between two processes of one binary. It sends
// exported fields by position, so it is no format for anything that is stored.
//
// encoding/json and encoding/gob first study each type, which for a pod takes
// about a millisecond.
package wire

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"reflect"
)

// Encode panics on a kind that it cannot carry, such as a function.
func Encode[T any](value *T) []byte { return encode(nil, reflect.ValueOf(value).Elem()) }

func encode(out []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendUvarint(out, uint64(v.Int()))
	case v.CanUint():
		return binary.AppendUvarint(out, v.Uint())
	case v.CanFloat():
		return binary.AppendUvarint(out, math.Float64bits(v.Float()))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() {
				out = encode(out, field)
			}
		}
		return out
	// Of the rest, 0 is the zero value, and 1 more than the length anything else.
	case v.IsZero():
		return append(out, 0)
	case kind == reflect.Bool:
		return append(out, 1)
	case kind == reflect.Pointer:
		return encode(append(out, 1), v.Elem())
	}
	out = binary.AppendUvarint(out, uint64(v.Len()+1))
	switch {
	case v.Kind() == reflect.String:
		out = append(out, v.String()...)
	case v.Kind() == reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			out = encode(encode(out, entry.Key()), entry.Value())
		}
	case isBytes(v):
		out = append(out, v.Bytes()...)
	default:
		for i := range v.Len() {
			out = encode(out, v.Index(i))
		}
	}
	return out
}

func isBytes(v reflect.Value) bool { return v.Type().Elem().Kind() == reflect.Uint8 }

// Decode reads what Encode made of a T, and no more.
func Decode[T any](in *bufio.Reader) (*T, error) {
	d, value := &decoder{in: in}, new(T)
	d.decode(reflect.ValueOf(value).Elem())
	return value, d.err
}

// A decoder reads zeros once it has failed.
type decoder struct {
	in  *bufio.Reader
	err error
}

func (d *decoder) number() (n uint64) {
	if d.err == nil {
		n, d.err = binary.ReadUvarint(d.in)
	}
	if d.err != nil {
		return 0
	}
	return n
}

func (d *decoder) bytes(length int) []byte {
	data := make([]byte, length)
	_, d.err = io.ReadFull(d.in, data)
	return data
}

func (d *decoder) decode(v reflect.Value) {
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() {
				d.decode(field)
			}
		}
		return
	}
	n := d.number()
	switch kind, length := v.Kind(), int(n)-1; {
	case n == 0:
	case v.CanInt():
		v.SetInt(int64(n))
	case v.CanUint():
		v.SetUint(n)
	case v.CanFloat():
		v.SetFloat(math.Float64frombits(n))
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(v.Elem())
	case kind == reflect.String:
		v.SetString(string(d.bytes(length)))
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range length {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.decode(key)
			d.decode(value)
			v.SetMapIndex(key, value)
		}
	case isBytes(v):
		v.SetBytes(d.bytes(length))
	default:
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			d.decode(v.Index(i))
		}
	}
}
