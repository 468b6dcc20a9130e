package seccomp

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	opReturn         = unix.BPF_RET | unix.BPF_K
	opLoad           = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	opAnd            = unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
	opJump           = unix.BPF_JMP | unix.BPF_JA
	opJumpIfEqual    = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	opJumpIfAtLeast  = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
	opJumpIfAnyBitOf = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
)

// label is an instruction's distance from the end of the program.
type label int32

// node is an instruction together with everything that can follow it.
type node struct {
	op, k           uint32
	next, otherwise label
}

// assembler writes a program from its end to its start. BPF only jumps forward,
// so every target is placed before the jump to it is, and asking twice for the
// same code gives the same label.
type assembler struct {
	reversed []unix.SockFilter
	nearest  []label // by label: the latest instruction that has the same effect
	returns  []label // few, and asked for once per syscall
	written  map[node]label
}

func newAssembler() *assembler {
	const typicalLength = 224
	return &assembler{
		reversed: make([]unix.SockFilter, 0, typicalLength),
		nearest:  make([]label, 0, typicalLength),
		written:  make(map[node]label, typicalLength),
	}
}

// finish returns the program that starts at entry.
func (a *assembler) finish(entry label) []unix.SockFilter {
	a.bringWithin(0, entry)
	slices.Reverse(a.reversed)
	return a.reversed
}

func (a *assembler) give(v verdict) label {
	for _, at := range a.returns {
		if verdict(a.reversed[at].K) == v {
			return at
		}
	}
	at := a.prepend(unix.SockFilter{Code: opReturn, K: uint32(v)})
	a.returns = append(a.returns, at)
	return at
}

// load puts a word of struct seccomp_data in the accumulator, if next needs one.
func (a *assembler) load(offset uint32, next label) label {
	if op := a.reversed[next].Code; op == opReturn || op == opLoad {
		return next
	}
	return a.write(node{op: opLoad, k: offset, next: next})
}

func (a *assembler) and(mask uint32, next label) label {
	return a.write(node{op: opAnd, k: mask, next: next})
}

func (a *assembler) branch(op, k uint32, then, otherwise label) label {
	if then == otherwise {
		return then
	}
	return a.write(node{op: op, k: k, next: then, otherwise: otherwise})
}

func (a *assembler) write(n node) label {
	if at, ok := a.written[n]; ok {
		return at
	}
	instruction := unix.SockFilter{Code: uint16(n.op), K: n.k}
	if n.op == opLoad || n.op == opAnd {
		a.bringWithin(0, n.next)
	} else {
		// One short of the limit, because the second target may need a stand-in too.
		a.bringWithin(math.MaxUint8-1, n.next)
		a.bringWithin(math.MaxUint8, n.otherwise)
		instruction.Jt, instruction.Jf = uint8(a.distance(n.next)), uint8(a.distance(n.otherwise))
	}
	at := a.prepend(instruction)
	a.written[n] = at
	return at
}

// bringWithin writes a stand-in for a target that is too far from the next
// instruction: a copy of a return, or else a jump, whose offset has 32 bits.
func (a *assembler) bringWithin(reach int, target label) {
	if a.distance(target) <= reach {
		return
	}
	standIn := a.reversed[target]
	if standIn.Code != opReturn {
		standIn = unix.SockFilter{Code: opJump, K: uint32(len(a.reversed) - 1 - int(target))}
	}
	at := a.prepend(standIn)
	a.nearest[target] = at
}

// distance counts the instructions that the next one written must skip.
func (a *assembler) distance(target label) int {
	return len(a.reversed) - 1 - int(a.nearest[target])
}

func (a *assembler) prepend(instruction unix.SockFilter) label {
	at := label(len(a.reversed))
	a.reversed = append(a.reversed, instruction)
	a.nearest = append(a.nearest, at)
	return at
}
