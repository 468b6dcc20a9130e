package everyday

import (
	"path/filepath"
	"testing"
)

type claim struct {
	Name, Namespace, Path string
	Size, Files           int
	Users                 []struct {
		Name    string
		Running bool
	}
}

func TestVolumeExportAndImport(t *testing.T) {
	h := newHost(t)
	manifest := pod(withData, mountsData, "")
	h.start("db", manifest, "-n", "shop")
	h.sh("db", `cd /data; mkdir -p private/empty; echo rows >private/table; ln private/table hard; ln -s /etc/passwd soft
		mkfifo pipe; truncate -s 20M sparse; echo tool >tool; chown -R 999:998 . ; chmod 4750 tool; chmod 700 . private
		touch -d '2020-01-02 03:04:05' private/table private .`)
	const describe = `cd /data; find . | sort | xargs stat -c '%N %F %u:%g %a %h'; stat -c '%Y' . private hard
		stat -c '%s %b' sparse; cat hard`
	want := h.sh("db", describe)

	h.Contains(h.Do(0, "volume", "export", "data", "data.tar.gz"), "pod/db.shop may write to the claim meanwhile")
	h.Equal(h.Read("data.tar.gz")[:2], "\x1f\x8b")
	h.Equal(h.out("volume", "import", "-n", "a", "data", "data.tar.gz"), "a/data\n")
	h.pipe(0, h.out("volume", "export", "a/data"), "volume", "import", "b/data")
	h.Equal(h.sh(h.start("db", manifest, "-n", "b"), describe), want)

	h.refused("claim data is in several namespaces: a, b, shop", "volume", "rm", "data")
	h.Contains(words(h.out("volume", "ls")), "NAMESPACE CLAIM SIZE USED BY a data", "B - b data", "B pod/db shop data")
	h.Contains(h.out("volume", "inspect", "b/data"), "uid: 999\n", "name: pod/db\n")
	if got := decode[[]claim](h, "volume", "ls", "-n", "a"); len(got) != 1 || got[0].Files != 5 || got[0].Size > 1<<20 {
		t.Errorf("volume ls gives %+v", got)
	}
	h.Equal(words(h.out("__complete", "volume", "rm", "s")), "shop/data")
}

func TestVolumeInUseStays(t *testing.T) {
	h := newHost(t)
	h.start("db", pod(withData, mountsData, "echo start >>/data/log"))
	h.pipe(0, tarOf(h, "other=x"), "volume", "import", "spare")
	h.refused("claim default/data is in use by pod/db", "volume", "rm", "spare", "data")
	h.Contains(h.pipe(125, tarOf(h, "log=restored\n"), "volume", "import", "--replace", "data"), "in use by pod/db")
	h.Do(0, "stop", "db")
	h.refused("which can be started again", "volume", "rm", "data")
	h.Contains(h.pipe(125, tarOf(h, "log=restored\n"), "volume", "import", "data"), "has files; --replace")
	h.pipe(0, tarOf(h, "log=restored\n"), "volume", "import", "--replace", "data")
	h.Do(0, "start", "db")
	h.Do(0, "wait", "db", "--for", "ready")
	h.Equal(h.sh("db", "cat /data/log"), "restored\nstart\n")
	h.Do(0, "rm", "--force", "db")
	h.refused(`no claim named "dta"; did you mean data?`, "volume", "rm", "dta")
	h.Equal(h.out("volume", "rm", "data", "spare"), "default/data\ndefault/spare\n")
	h.Equal(h.out("volume", "ls", "-q"), "")
}

func TestVolumeOfAWorkloadWithNoPodStays(t *testing.T) {
	h := newHost(t)
	h.start("db", deployment("name: db", 1, mountsData, "")+"      "+withData[:len(withData)-1]+"\n", "-n", "shop")
	h.refused("in use by deployment/db.shop", "volume", "rm", "data")
	h.Do(0, "scale", "db", "0")
	h.Do(0, "rollout", "status", "db")
	h.refused("in use by deployment/db.shop", "volume", "rm", "data")
	h.Do(0, "stop", "db")
	h.refused("which can be started again", "volume", "rm", "data")
}

func TestVolumeImportOfABadArchiveChangesNothing(t *testing.T) {
	h := newHost(t)
	h.Write("outside/file", "the host's")
	h.pipe(0, tarOf(h, "kept=old"), "volume", "import", "data")
	whole := tarOf(h, "a=1", "b=2")
	for archive, message := range map[string]string{
		tarOf(h, "link->"+h.Path("outside"), "link/file=x"):       "a symbolic link is in the way",
		tarOf(h, "up->../../../../../outside", "up/"):             "a symbolic link is in the way",
		tarOf(h, "link->"+h.Path("outside"), "hard=>link/file"):   "a symbolic link is in the way",
		tarOf(h, "../../../../../outside/file=x"):                 "leads out of its tree",
		tarOf(h, "hard=>../../../../../outside/file", "hard=new"): "leads out of its tree",
		whole[:1024]:                       "empty or cut short",
		whole[:1100]:                       "damaged",
		"":                                 "empty or cut short",
		"this is a note, and no archive\n": "not a tar archive",
	} {
		h.Contains(h.pipe(125, archive, "volume", "import", "--replace", "data"), message)
	}
	// A file replaces a link of its name, and does not go where that leads.
	h.pipe(0, tarOf(h, "link->"+h.Path("outside/file"), "link=new"), "volume", "import", "other")
	h.Equal(h.Read("outside/file")+h.Read("state/claims/v1/default/data/kept"), "the host'sold")
	if drafts, _ := filepath.Glob(h.Path("state/claims/v1/.draft-*")); len(drafts) > 0 {
		t.Errorf("left behind: %q", drafts)
	}
	h.refused("is not a claim's name", "volume", "import", "default/..", "outside/file")
}
