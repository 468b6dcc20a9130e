package spawn

// extern const char spawn_app_init;
// extern const int spawn_app_init_size;
// static const void *app_init(void) { return &spawn_app_init; }
// static int app_init_size(void) { return spawn_app_init_size; }
import "C"

// AppInitProgram returns the executable file that app_init.S describes.
func AppInitProgram() []byte { return C.GoBytes(C.app_init(), C.app_init_size()) }
