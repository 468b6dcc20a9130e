package link

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
)

// fill gives every exported field a random value, nil and empty among them.
func fill(t *testing.T, v reflect.Value, random *rand.Rand) {
	if v.Kind() != reflect.Struct && random.IntN(8) == 0 {
		return
	}
	switch kind, length := v.Kind(), random.IntN(3); {
	case v.CanInt():
		v.SetInt(int64(random.Uint64()))
	case v.CanUint():
		v.SetUint(random.Uint64())
	case v.CanFloat():
		v.SetFloat(random.NormFloat64())
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("a\x00\xff"[length:])
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), random)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			fill(t, v.Index(i), random)
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range length {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key, random)
			fill(t, value, random)
			v.SetMapIndex(key, value)
		}
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(t, field, random)
			}
		}
	default:
		t.Fatalf("a %s cannot be sent to PID 1", v.Type())
	}
}

func TestEveryFieldOfAConfigReachesPid1(t *testing.T) {
	for seed := range uint64(300) {
		sent := &Config{}
		fill(t, reflect.ValueOf(sent).Elem(), rand.New(rand.NewPCG(seed, 0)))
		data := sent.Encode()
		link := bufio.NewReader(bytes.NewReader(append(data, 15)))
		got, err := ReadConfig(link)
		if next, _ := link.ReadByte(); err != nil || next != 15 || !reflect.DeepEqual(got, sent) {
			t.Fatalf("seed %d: error %v, next byte %d\nsent %+v\n got %+v", seed, err, next, sent, got)
		}
		if _, err := ReadConfig(bufio.NewReader(bytes.NewReader(data[:int(seed)%len(data)]))); err == nil {
			t.Fatalf("seed %d: a config that was cut short was accepted", seed)
		}
	}
}
