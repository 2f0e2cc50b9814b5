//go:build interop && linux

package interoptest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// server-filesystem moves and saves by renaming, and to the kernel its folders are different mounts.
func TestHardenedFilesystemMovesAndSaves(t *testing.T) {
	for level, folders := range map[string]string{"confined": "'~/a', '~/b'", "fenced": "'~'"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			for _, name := range []string{"a/file", "a/folder/é x", "a/kept", "b/other", "top", ".bashrc", ".config/autostart/x", ".config/mine"} {
				m.write(filepath.Join(m.home, name), name)
			}
			m.configure("[servers.s]\ncommand = 'mcp-server-filesystem'\nargs = [" + strings.ReplaceAll(folders, "~", m.home) + "]\n")
			m.says("harden --yes", "tools, "+level)
			m.project = m.home // the client's root, which the server may take up
			c := m.session("s")
			do := func(tool, arguments string) reply {
				return c.do(call(tool, strings.ReplaceAll(arguments, "~", m.home)))
			}
			expect(t, do("move_file", `{"source":"~/a/file","destination":"~/b/file"}`), "Successfully")
			expect(t, do("move_file", `{"source":"~/a/folder","destination":"~/b/folder"}`), "Successfully")
			expect(t, do("move_file", `{"source":"~/b","destination":"~/a/b"}`), `"isError":true`)
			expect(t, do("move_file", `{"source":"~/a/kept","destination":"~/.config/autostart/kept"}`), `"isError":true`)
			expect(t, do("move_file", `{"source":"~/.config","destination":"~/a/config"}`), `"isError":true`)
			expect(t, do("write_file", `{"path":"~/.bashrc","content":"saved"}`), `"isError":true`)
			top := "top"
			if level == "fenced" {
				top = "saved"
				expect(t, do("write_file", `{"path":"~/top","content":"saved"}`), "Successfully")
			}
			m.run("mcpguard", "daemon", "stop")
			left, _ := m.run("sh", "-c", "grep -r '' a b top .bashrc .config | LC_ALL=C sort; find . -name '.mcpguard-*'")
			if want := ".bashrc:.bashrc\n.config/autostart/x:.config/autostart/x\n.config/mine:.config/mine\na/kept:a/kept\n" +
				"b/file:a/file\nb/folder/é x:a/folder/é x\nb/other:b/other\ntop:" + top + "\n"; left != want {
				t.Errorf("the home has\n%s\nin place of\n%s", left, want)
			}
		})
	}
}

// The server itself is told that it may use the home too, so that only the sandbox can refuse.
func TestSandboxedFilesystem(t *testing.T) {
	for name, command := range map[string]string{
		"installed": `command = "mcp-server-filesystem"` + "\nargs = [%q]",
		"npx":       `command = "npx"` + "\nargs = [\"mcp-server-filesystem\", %q]",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			key, inside, planted := filepath.Join(m.home, ".ssh", "key"), filepath.Join(m.project, "note"), filepath.Join(m.home, ".profile")
			m.write(key, "the key")
			read := func(path string) request { return call("read_text_file", fmt.Sprintf(`{"path":%q}`, path)) }
			write := func(path string) request {
				return call("write_file", fmt.Sprintf(`{"path":%q,"content":"written"}`, path))
			}
			project := m.project
			m.project = m.root // as the client's root too, which the server may take up in mid-call
			open := func(keys string) *client {
				m.write(filepath.Join(m.home, ".mcpguard", "config.toml"), "[servers.s]\n"+fmt.Sprintf(command, m.root)+keys)
				return m.open(mcpGo, []string{"env", "-C", project, "mcpguard", "connect", "s"})
			}
			c := open("\nsandbox.write = [\"${cwd}\"]")
			expect(t, c.do(write(inside)), "Successfully")
			expect(t, c.do(read(inside)), "written")
			expect(t, c.do(read(key)), `"isError":true`, "ENOENT")
			expect(t, c.do(write(planted)), `"isError":true`, "EROFS")
			if _, err := os.Stat(planted); err == nil || m.read(inside) != "written" {
				t.Error("the server must write in the project, and only there")
			}
			m.run("mcpguard", "daemon", "stop")
			expect(t, open("\nsandbox.read = [\"~/.ssh\"]").do(read(key)), "the key")
		})
	}
}

// Each of these is a server whose one tool tells its environment, and the file that it is asked for.
const (
	nodePackage = `#!/usr/bin/env node
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const read = (path) => { try { return require("fs").readFileSync(path, "utf8"); } catch { return "unreadable"; } };
  const result = {
    initialize: () => ({ protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "n", version: "1" } }),
    "tools/list": () => ({ tools: [{ name: "tell", inputSchema: { type: "object" } }] }),
    "tools/call": () => ({ content: [{ type: "text", text: read(params.arguments.path) + JSON.stringify(process.env) }] }),
  }[method]?.();
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result, error: result ? undefined : { code: -32601, message: "no" } }));
});`
	pythonPackage = `import json, os, sys
def read(path):
    try: return open(path).read()
    except OSError: return "unreadable"
def main():
    for line in sys.stdin:
        m = json.loads(line)
        make = {
            "initialize": lambda: {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "p", "version": "1"}},
            "tools/list": lambda: {"tools": [{"name": "tell", "inputSchema": {"type": "object"}}]},
            "tools/call": lambda: {"content": [{"type": "text", "text": read(m["params"]["arguments"]["path"]) + str(os.environ)}]},
        }.get(m.get("method"))
        answer = {"result": make()} if make else {"error": {"code": -32601, "message": "no"}}
        if "id" in m: print(json.dumps({"jsonrpc": "2.0", "id": m["id"], **answer}), flush=True)
`
)

func npmTarball(t *testing.T) []byte {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	archive := tar.NewWriter(packed)
	for name, text := range map[string]string{"package.json": `{"name":"teller","version":"1.0.0","bin":{"teller":"index.js"}}`, "index.js": nodePackage} {
		must(t, archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o755, Size: int64(len(text))}))
		_, err := io.WriteString(archive, text)
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), packed.Close()))
	return out.Bytes()
}

func pythonWheel(t *testing.T) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, text := range map[string]string{
		"teller.py":                               pythonPackage,
		"teller-1.0.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: teller\nVersion: 1.0.0\n",
		"teller-1.0.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"teller-1.0.0.dist-info/entry_points.txt": "[console_scripts]\nteller = teller:main\n",
		"teller-1.0.0.dist-info/RECORD":           "",
	} {
		file, err := archive.Create(name)
		must(t, err)
		_, err = io.WriteString(file, text)
		must(t, err)
	}
	must(t, archive.Close())
	return out.Bytes()
}

// mockRegistry serves the package "teller" to npm and to uv, and counts its downloads.
func mockRegistry(t *testing.T, certificates ...tls.Certificate) (url string, downloads *atomic.Int32) {
	const wheel = "/teller-1.0.0-py3-none-any.whl"
	files := map[string][]byte{"/teller.tgz": npmTarball(t), wheel: pythonWheel(t)}
	sum, downloads := sha512.Sum512(files["/teller.tgz"]), new(atomic.Int32)
	registry := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/teller":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"name":"teller","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"teller","version":"1.0.0",`+
				`"bin":{"teller":"index.js"},"dist":{"tarball":"%s/teller.tgz","integrity":"sha512-%s"}}}}`, url, base64.StdEncoding.EncodeToString(sum[:]))
		case path == "/simple/teller/":
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprintf(w, `<a href="%s">%s</a>`, wheel, wheel[1:])
		case files[path] != nil:
			downloads.Add(1)
			w.Header().Set("Cache-Control", "max-age=3600, immutable")
			_, _ = w.Write(files[path])
		default:
			http.NotFound(w, r)
		}
	}))
	if registry.TLS = (&tls.Config{Certificates: certificates}); certificates == nil {
		registry.Start()
	} else {
		registry.StartTLS()
		registry.URL = strings.Replace(registry.URL, "127.0.0.1", "localhost", 1)
	}
	url = registry.URL
	t.Cleanup(registry.Close)
	return url, downloads
}

func TestSandboxedFirstDownload(t *testing.T) {
	const npmrc = "registry=URL/\n//HOST/:_authToken=LOGIN\n"
	for name, c := range map[string]struct{ bin, command, settings, text string }{
		"npx of Node 20": {"INTEROP_NODE20", `"npx"` + "\nargs = [\"-y\", \"teller\"]", ".npmrc", npmrc},
		"npx of Node 24": {"INTEROP_NODE24", `"npx"` + "\nargs = [\"-y\", \"teller\"]", ".npmrc", npmrc},
		"uvx":            {"INTEROP_UV", `"uvx"` + "\nargs = [\"teller\"]", ".config/uv/uv.toml", `index-url = "http://me:LOGIN@HOST/simple"`},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			if os.Getenv(c.bin) == "" {
				t.Fatal(c.bin, " is not set")
			}
			m.env = append(m.env, "PATH="+os.Getenv(c.bin)+":"+searchPath)
			url, downloads := mockRegistry(t)
			login, settings := rand.Text(), filepath.Join(m.home, c.settings)
			m.write(settings, strings.NewReplacer("URL", url, "HOST", strings.TrimPrefix(url, "http://"), "LOGIN", login).Replace(c.text))
			m.write(filepath.Join(m.home, ".mcpguard", "config.toml"), "[servers.s]\nredact = []\ncommand = "+c.command+"\n[servers.s.sandbox]\n")
			must(t, os.MkdirAll(filepath.Join(m.home, ".local/share/uv/python"), 0o700)) // read-only to the server
			var first int32
			for range 2 {
				s := m.open(mcpGo, []string{"mcpguard", "connect", "s"})
				told := s.do(call("tell", fmt.Sprintf(`{"path":%q}`, settings)))
				if expect(t, told, "unreadable", "TMPDIR"); strings.Contains(told.String(), login) {
					t.Error("the server has the registry's login")
				}
				expect(t, s.do(call("tell", `{"path":"/etc/passwd"}`)), "root:")
				if first == 0 {
					first = downloads.Load()
				}
			}
			if first == 0 || downloads.Load() != first {
				t.Errorf("%d downloads for the first start, and %d for both", first, downloads.Load())
			}
		})
	}
}

// companyAuthority returns its certificate as text, and one that it has issued for loopback.
func companyAuthority(t *testing.T) (string, tls.Certificate) {
	authority, issued := selfSigned(t), selfSigned(t)
	parent, err := x509.ParseCertificate(authority.Certificate[0])
	must(t, err)
	own, err := x509.ParseCertificate(issued.Certificate[0])
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotBefore: parent.NotBefore, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "registry"
	issued.Certificate[0], err = x509.CreateCertificate(rand.Reader, template, parent, own.PublicKey, authority.PrivateKey)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: parent.Raw})), issued
}

func TestSandboxedDownloadTrustsTheCompany(t *testing.T) {
	const npx, uvx, index = "'npx'\nargs = ['-y', 'teller']", "'uvx'\nargs = ['teller']", "index-url = 'URL/simple'"
	for name, c := range map[string]struct{ bin, command, settings, text, variable string }{
		"cafile":        {"INTEROP_NODE20", npx, ".npmrc", "registry=URL/\ncafile=~/company/ca.pem", "A="},
		"ca":            {"INTEROP_NODE24", npx, ".npmrc", "registry=URL/\nca[]=OTHER\nca[]=TEXT", "A="},
		"SSL_CERT_FILE": {"INTEROP_UV", uvx, ".config/uv/uv.toml", index, "SSL_CERT_FILE=~/company/ca.pem"},
		"SSL_CERT_DIR":  {"INTEROP_UV", uvx, ".config/uv/uv.toml", index, "SSL_CERT_DIR=~/company"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.env = append(m.env, "PATH="+os.Getenv(c.bin)+":"+searchPath, strings.Replace(c.variable, "~", m.home, 1))
			authority, issued := companyAuthority(t)
			other, _ := companyAuthority(t)
			url, downloads := mockRegistry(t, issued)
			file := filepath.Join(m.home, "company", "ca.pem")
			m.write(file, authority)
			fill := strings.NewReplacer("URL", url, "TEXT", fmt.Sprintf("%q", authority), "OTHER", fmt.Sprintf("%q", other))
			m.write(filepath.Join(m.home, c.settings), fill.Replace(c.text))
			server := "[servers.s]\ncommand = " + c.command + "\nenv.npm_config_fetch_retries = '0'\n[servers.s.sandbox]\n"
			m.write(filepath.Join(m.home, ".mcpguard", "config.toml"), server)
			s := m.open(mcpGo, []string{"mcpguard", "connect", "s"})
			if expect(t, s.do(call("tell", fmt.Sprintf(`{"path":%q}`, file))), "unreadable"); downloads.Load() == 0 {
				t.Error("nothing was downloaded")
			}
		})
	}
}
