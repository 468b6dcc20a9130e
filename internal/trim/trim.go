// Package trim gives back the memory that a process has used for a burst of work, once it is quiet.
package trim

/*
#include <elf.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>

// The program's code and constants are never written, so the kernel maps them again from the file when they are used.
static void unmap_constant_pages(void) {
	const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
	const uintptr_t count = getauxval(AT_PHNUM), in_page = getauxval(AT_PAGESZ) - 1;
	for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
		// Only a program that lies at the addresses it was linked for has its headers where a segment says.
		if (segment->p_type == PT_LOAD && segment->p_offset == 0 && (uintptr_t)segments - segment->p_vaddr > in_page)
			return;
		const uintptr_t start = (segment->p_vaddr + in_page) & ~in_page;
		const uintptr_t end = (segment->p_vaddr + segment->p_filesz) & ~in_page;
		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start < end)
			madvise((void *)start, end - start, MADV_DONTNEED);
	}
}
*/
import "C"

import (
	"runtime"
	"runtime/debug"
	"time"
)

// quietTime is how long after the last piece of work the memory is given back.
const quietTime = 2 * time.Second

// A Trimmer is told of work. A nil Trimmer does nothing.
type Trimmer struct{ timer *time.Timer }

// New returns a Trimmer for which the process's boot counts as work.
func New() *Trimmer { return &Trimmer{time.AfterFunc(quietTime, trim)} }

// Worked puts the next trim off until the process has been quiet again. Any goroutine may call it.
func (t *Trimmer) Worked() {
	if t != nil {
		t.timer.Reset(quietTime)
	}
}

// trim frees the garbage, and unmaps the program's pages. The boot and a pod's launch touch most of those,
// and a process that only watches and relays needs few.
func trim() {
	// What is in a sync.Pool lasts through one collection.
	runtime.GC()
	debug.FreeOSMemory()
	C.unmap_constant_pages()
}
