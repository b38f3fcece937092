package provider

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestResolve(t *testing.T) {
	root := t.TempDir()
	write(t, root+"/in/k.properties", "pw = s3cret\na\\:b=colon\nagain=${env:PENSTOCK_TEST_A}\n")
	write(t, root+"/in/token", "line\n")
	write(t, root+"/inside/k.properties", "pw=outside\n")
	write(t, root+"/inside/deep/unused", "")
	if err := os.Symlink(root+"/inside/deep", root+"/in/link"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PENSTOCK_TEST_A", "from-env")
	t.Setenv("PENSTOCK_OTHER", "outside")
	set, err := New(map[string]string{
		"config.providers":                             "sec, dir,env,classless",
		"config.providers.sec.class":                   classPackage + "FileConfigProvider",
		"config.providers.sec.param.allowed.paths":     root + "/in",
		"config.providers.dir.class":                   classPackage + "DirectoryConfigProvider",
		"config.providers.dir.param.allowed.paths":     root + "/in",
		"config.providers.env.class":                   classPackage + "EnvVarConfigProvider",
		"config.providers.env.param.allowlist.pattern": "PENSTOCK_TEST_.*",
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ text, want, warning, problem string }{
		{text: `password="${sec:ROOT/in/k.properties:pw}";`, want: `password="s3cret";`},
		{text: "${env:PENSTOCK_TEST_A}/${sec:ROOT/in/k.properties:a:b}", want: "from-env/colon"},
		{text: "${sec:ROOT/in/k.properties:again}", want: "${env:PENSTOCK_TEST_A}"},
		{text: "${dir:ROOT/in:token}", want: "line\n"},
		{text: "${sec:ROOT/in/link/../k.properties:pw}", want: "s3cret"},
		{text: "${topic}-${timestamp}"},
		{text: "${vault:a:b}", warning: "no provider"},
		{text: "${classless:a}", warning: "no provider"},
		{text: "${sec:pw}", warning: "needs a path"},
		{text: "${sec:ROOT/in/k.properties:nope}", warning: "no such key"},
		{text: "${sec:ROOT/inside/k.properties:pw}", warning: "allowed.paths"},
		{text: "${sec:ROOT/in/../inside/k.properties:pw}", warning: "allowed.paths"},
		{text: "${dir:ROOT/in:../inside/k.properties}", warning: "no such file"},
		{text: "${dir:ROOT/in:..}", warning: "no such file"},
		{text: "${dir:ROOT/in/missing:token}", warning: "no such file"},
		{text: "${env:PENSTOCK_OTHER}", warning: "allowlist.pattern"},
		{text: "${env:PENSTOCK_TEST_UNSET}", warning: "not set"},
		{text: "${env:path:PENSTOCK_TEST_A}", problem: "has no path"},
		{text: "${sec:ROOT/in/missing:pw}", problem: "no such file"},
		{text: "${sec:ROOT/in:pw}", problem: "not a regular file"},
	} {
		text := strings.ReplaceAll(test.text, "ROOT", root)
		if test.want == "" {
			test.want = text
		}
		got, err := set.Resolve(map[string]string{"key": text})
		if got.Values["key"] != test.want {
			t.Errorf("%s gave %q, want %q", test.text, got.Values["key"], test.want)
		}
		if (test.warning == "") != (got.Warnings == nil) || !strings.Contains(fmt.Sprint(got.Warnings), test.warning) {
			t.Errorf("%s warned %q, want %q", test.text, got.Warnings, test.warning)
		}
		if (test.problem == "") != (err == nil) || !strings.Contains(fmt.Sprint(err), test.problem) {
			t.Errorf("%s failed with %v, want %q", test.text, err, test.problem)
		}
	}
}

func TestNewRefusesWhatItCannotHonour(t *testing.T) {
	for want, given := range map[string][3]string{
		"not an absolute path":    {"FileConfigProvider", "allowed.paths", "secrets"},
		"paths that exist":        {"DirectoryConfigProvider", "allowed.paths", t.TempDir() + "/missing"},
		"param.allowlist.pattern": {"EnvVarConfigProvider", "allowlist.pattern", "("},
	} {
		_, err := New(map[string]string{
			"config.providers": "p", "config.providers.p.class": given[0], "config.providers.p.param." + given[1]: given[2],
		})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestUnknownClassIsRefusedOnlyWhereAPlaceholderNeedsIt(t *testing.T) {
	const class = `"io.example.VaultProvider"`
	set, err := New(map[string]string{"config.providers": "p", "config.providers.p.class": "io.example.VaultProvider"})
	if err != nil {
		t.Fatal(err)
	}
	if got := set.Unavailable(); len(got) != 1 || got[0].Key != "config.providers.p.class" || !strings.Contains(got[0].Message, class) {
		t.Errorf("warned %q", got)
	}
	got, err := set.Resolve(map[string]string{"plain": "x", "password": "${p:path:key}"})
	if len(got.Problems) != 1 || got.Problems[0].Key != "password" || !strings.Contains(fmt.Sprint(err), class) {
		t.Errorf("got %q, %v", got.Problems, err)
	}
}

func TestRedact(t *testing.T) {
	long := strings.Repeat("long", 100)
	var secrets Secrets
	for _, value := range []string{"tab\t\"quote", " padded\n", "host-a:1,host-b:2", "7", "abcd", "cdef", long, "", "{\r\n MIIEvQIBADANBgkqhkiG\r\n}"} {
		secrets.Add(value)
	}
	for text, want := range map[string]string{
		"is tab\t\"quote.":                    "is [hidden].",
		fmt.Sprintf("%q", "tab\t\"quote"):     `"[hidden]"`,
		"padded!":                             "[hidden]!",
		"dial host-b:2: refused":              "dial [hidden]: refused",
		`value "7" is not 1700`:               `value "[hidden]" is not 1700`,
		"{ MIIEvQIBADANBgkqhkiG":              "{ [hidden]",
		"xabcdefx":                            "x[hidden]x",
		fmt.Sprintf("bad %.200q", long+"end"): `bad "[hidden]"`,
	} {
		if got := secrets.Redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func FuzzResolve(f *testing.F) {
	f.Add("a${p:path:key}b", "s3cret")
	f.Add("${p:${p:x}}${", "\"\n")
	f.Add("${topic}-${:}", "a,b")
	f.Fuzz(func(t *testing.T, text, secret string) {
		if untouched, err := (*Set)(nil).Resolve(map[string]string{"k": text}); err != nil || untouched.Values["k"] != text {
			t.Fatalf("with no provider, %q became %q, %v", text, untouched.Values["k"], err)
		}
		set := &Set{providers: map[string]lookup{"p": func(string, string, fileCache) (string, error) { return secret, nil }}}
		got, err := set.Resolve(map[string]string{"k": text, "sure": "${p:k}"})
		if err != nil {
			t.Fatal(err)
		}
		if len(strings.TrimSpace(secret)) < minEmbedded {
			return
		}
		for shown := range strings.SplitSeq(got.Redact(got.Values["k"]+secret), Hidden) {
			if strings.Contains(shown, secret) {
				t.Fatalf("%q shows in %q", secret, shown)
			}
		}
	})
}
