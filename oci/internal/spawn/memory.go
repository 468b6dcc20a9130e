package spawn

// #include "child.h"
import "C"

import (
	"encoding/binary"
	"unsafe"
)

// An argument with this bit is an offset into a plan's data, until layOut.
const dataTag = 1 << 62

const wordSize = 8

// Slice makes a copy of values, which must hold no pointer, an argument.
func Slice[T any](p *Plan, values []T) uintptr {
	p.takeRoom()
	p.data = append(p.data, make([]byte, -len(p.data)&(wordSize-1))...)
	offset := len(p.data)
	p.data = append(p.data, bytesOf(values)...)
	return dataTag | uintptr(offset)
}

func bytesOf[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

// String makes text an argument, as a C string.
func (p *Plan) String(text string) uintptr { return Slice(p, append([]byte(text), 0)) }

// Words makes an array of numbers and of other arguments an argument.
func (p *Plan) Words(words ...uintptr) uintptr {
	array := Slice(p, words)
	for i, word := range words {
		if word&dataTag != 0 {
			p.links = append(p.links, int(array&^dataTag)+i*wordSize)
		}
	}
	return array
}

// strings makes a null-ended list of texts, then of any C strings already made.
func (p *Plan) strings(texts []string, made ...uintptr) uintptr {
	pointers := make([]uintptr, 0, len(texts)+len(made)+1)
	for _, text := range texts {
		pointers = append(pointers, p.String(text))
	}
	return p.Words(append(append(pointers, made...), 0)...)
}

// size is that of the steps and their data.
func (p *Plan) size() int { return len(bytesOf(p.steps)) + len(p.data) }

// layOut copies the steps and then their data to a block that the child will find at address.
func (p *Plan) layOut(block []byte, address uintptr) {
	steps := bytesOf(p.steps)
	shift := uint64(address) + uint64(len(steps)) - dataTag
	for i := range p.steps {
		for j, arg := range p.steps[i].args {
			if arg&dataTag != 0 {
				p.steps[i].args[j] += C.ulong(shift)
			}
		}
	}
	for _, at := range p.links {
		binary.NativeEndian.PutUint64(p.data[at:], binary.NativeEndian.Uint64(p.data[at:])+shift)
	}
	copy(block[copy(block, steps):], p.data)
}
