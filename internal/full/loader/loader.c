// Loads the full program as the kernel loads a static one: it maps the segments, points the
// auxiliary vector at them, and jumps to the entry with the stack that the process began with.
// The core is linked above the full program's addresses, so that the heap meets neither.
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

// These agree with package full and scripts/build.sh.
#define MARKER "_PODINIT_FULL"
#define TRAILER_MAGIC "podinit-full"
#define OFFSET_DIGITS 20
#define PROGRAM_MARKER "_PODINIT_PROGRAM"
#define MAX_PROGRAMS 8

// libcontainer executes /proc/self/exe with an environment of its own, which has this.
#define LIBCONTAINER_MARKER "_LIBCONTAINER_INITPIPE"

#define MAX_SEGMENTS 32
#define EXIT_INTERNAL 125

static _Noreturn void fail(const char *step) {
	dprintf(STDERR_FILENO, "podinit: load the full program: %s: %s\n", step, strerror(errno));
	_exit(EXIT_INTERNAL);
}

static void read_at(int fd, void *buffer, size_t size, off_t offset) {
	errno = ENOEXEC;
	if (pread(fd, buffer, size, offset) != (ssize_t)size)
		fail("read /proc/self/exe");
}

// find_program returns a program's offset in the file. The full program's entry is the last, and
// those of further programs come before it.
static off_t find_program(int fd, const char *name) {
	const size_t name_size = sizeof TRAILER_MAGIC - 1, length = strlen(name);
	char entry[sizeof TRAILER_MAGIC + OFFSET_DIGITS] = {0};
	const size_t size = sizeof entry - 1;
	const off_t end = lseek(fd, 0, SEEK_END);
	for (int i = 1; i <= MAX_PROGRAMS && length <= name_size; i++) {
		read_at(fd, entry, size, end - i * size);
		errno = ENOEXEC;
		if (i == 1 && memcmp(entry, TRAILER_MAGIC, name_size) != 0)
			fail("this file is the core alone");
		if (memcmp(entry, name, length) == 0 && (length == name_size || entry[length] == ' '))
			return strtoll(entry + name_size, NULL, 10);
	}
	errno = ENOENT;
	fail(name);
}

static void map(uintptr_t start, uintptr_t end, int protection, int flags, int fd, off_t offset) {
	if (start == end)
		return;
	flags |= MAP_PRIVATE | MAP_FIXED_NOREPLACE;
	if (mmap((void *)start, end - start, protection, flags, fd, offset) != (void *)start)
		fail("map a segment");
}

// map_segment maps what the file holds of a segment, and zeros for the rest.
static void map_segment(int fd, off_t base, const Elf64_Phdr *segment) {
	const uintptr_t in_page = getauxval(AT_PAGESZ) - 1;
	const uintptr_t start = segment->p_vaddr & ~in_page;
	const uintptr_t data_end = segment->p_vaddr + segment->p_filesz;
	const uintptr_t file_end = (data_end + in_page) & ~in_page;
	const uintptr_t end = (segment->p_vaddr + segment->p_memsz + in_page) & ~in_page;
	int protection = PROT_READ;
	if (segment->p_flags & PF_W)
		protection |= PROT_WRITE;
	if (segment->p_flags & PF_X)
		protection |= PROT_EXEC;

	map(start, file_end, protection, 0, fd, base + (segment->p_offset & ~in_page));
	if (segment->p_memsz > segment->p_filesz)
		memset((void *)data_end, 0, file_end - data_end);
	map(file_end, end, protection, MAP_ANONYMOUS, -1, 0);
}

// describe has the auxiliary vector describe the full program. Its C library finds its
// thread-local storage through the program headers there.
static void describe(char **envp, const Elf64_Ehdr *header, uintptr_t image_start) {
	while (*envp != NULL)
		envp++;
	for (Elf64_auxv_t *entry = (Elf64_auxv_t *)(envp + 1); entry->a_type != AT_NULL; entry++) {
		if (entry->a_type == AT_PHDR)
			entry->a_un.a_val = image_start + header->e_phoff;
		if (entry->a_type == AT_PHNUM)
			entry->a_un.a_val = header->e_phnum;
		if (entry->a_type == AT_ENTRY)
			entry->a_un.a_val = header->e_entry;
	}
}

// jump enters a program as the ABI says: argc is on top of the stack, and the register for
// a dynamic loader's exit function is zero.
static _Noreturn void jump(uintptr_t entry, void *stack) {
#if defined(__x86_64__)
	__asm__ volatile("mov %1, %%rsp; xor %%edx, %%edx; jmp *%0" : : "a"(entry), "c"(stack) : "memory");
#elif defined(__aarch64__)
	__asm__ volatile("mov sp, %1; mov x16, %0; mov x0, #0; br x16" : : "r"(entry), "r"(stack) : "x0", "x16", "memory");
#else
#error podinit is built for amd64 and arm64
#endif
	__builtin_unreachable();
}

// keep_name names a process that was executed as /proc/self/exe after its first argument.
// The kernel calls it "exe", and `pkill podinit` would miss it.
static void keep_name(const char *program) {
	if (program != NULL)
		prctl(PR_SET_NAME, basename(program));
}

// The priority puts this before the other constructors, which the full program has too.
__attribute__((constructor(101))) static void load_if_asked(int argc, char **argv, char **envp) {
	(void)argc;
	const char *further = getenv(PROGRAM_MARKER);
	if (further == NULL && getenv(MARKER) == NULL && getenv(LIBCONTAINER_MARKER) == NULL)
		return;
	const int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		fail("open /proc/self/exe");
	const off_t base = find_program(fd, further != NULL ? further : TRAILER_MAGIC);

	Elf64_Ehdr header;
	read_at(fd, &header, sizeof header, base);
	errno = ENOEXEC;
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS)
		fail("the file is damaged");
	Elf64_Phdr segments[MAX_SEGMENTS];
	read_at(fd, segments, header.e_phnum * sizeof *segments, base + header.e_phoff);

	uintptr_t image_start = 0;
	for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
		if (segment->p_type != PT_LOAD)
			continue;
		map_segment(fd, base, segment);
		if (segment->p_offset == 0)
			image_start = segment->p_vaddr;
	}
	close(fd);
	describe(envp, &header, image_start);
	keep_name(argv[0]);
	jump(header.e_entry, argv - 1);
}
