package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

func TestTLSAndSASLTakeCredentialsFromFilesOrTheEnvironment(t *testing.T) {
	t.Parallel()
	s := &site{Site: syncs.NewSite(t)}
	const password, wrong = "correct horse", "battery staple"
	chain, key := s.Certificate()
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	s.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(chain))
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ClientAuth: tls.RequireAnyClientCert}
	s.kafka = s.StartKafka(kfake.TLS(config), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "plain", password),
		kfake.Superuser("SCRAM-SHA-256", "short", password),
		kfake.Superuser("SCRAM-SHA-512", "long", password))
	s.kafka.ClientOptions = []kgo.Opt{
		kgo.DialTLSConfig(config), kgo.SASL(plain.Auth{User: "plain", Pass: password}.AsMechanism()),
	}

	asOnWindows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text+"\n", "\n", "\r\n") }
	files := []string{
		"--log-level=debug", "--tls-cert-file=" + s.File(chain), "--tls-key-file=" + s.File(asOnWindows(key)),
	}
	distrustful := s.kafka.Sync(files...).Run()
	distrustful.AwaitLog("x509: ")
	distrustful.Kill()

	files = append(files, "--tls-ca-file="+s.File(asOnWindows(chain)))
	passwordFile := s.File(wrong)
	sync := s.kafka.Sync(append(files,
		"--sasl-mechanism=scram-sha-512", "--sasl-username=long", "--sasl-password-file="+passwordFile)...).Run()
	sync.AwaitLog("Out of step")
	s.Must(os.WriteFile(passwordFile, []byte(asOnWindows(password)), 0o600))
	s.settle(sync)
	logs := sync.Logs()
	for mechanism, user := range map[string]string{"PLAIN": "plain", "SCRAM-SHA-256": "short"} {
		sync.Kill()
		env := []string{"KAFKA_SASL_USERNAME=" + user + "\n", "KAFKA_SASL_PASSWORD=" + password + "\n"}
		sync = s.kafka.SyncWith(env, append(files, "--sasl-mechanism="+mechanism)...).Run()
		s.settle(sync)
		logs += sync.Logs()
	}
	if strings.Contains(logs, password) || strings.Contains(logs, wrong) {
		t.Errorf("a password is in the log:\n%s", logs)
	}
}

func TestBadSettingsAreRefusedAtOnce(t *testing.T) {
	s := newSite(t)
	for flag, message := range map[string]string{
		"--pod-topic=" + syncs.VIPTopic:                    "must differ",
		"--vip-topic=my vips":                              `"my vips" is no topic's name`,
		"--brokers=sasl://user:hunter2@" + s.kafka.Address: "entry 2 is not a host and port",
		"--sasl-mechanism=GSSAPI":                          "must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
		"--sasl-username=sync":                             "--sasl-mechanism",
		"--tls-ca-file=" + s.File("nothing of the sort"):   "holds no PEM certificate",
		"--sasl-password-file=" + t.TempDir() + "/no-such": "no-such: no such file",
	} {
		sync := s.kafka.Sync(flag)
		sync.Refuses(message)
		if strings.Contains(sync.Logs(), "hunter2") {
			t.Error("the password is in the message")
		}
	}
}

func TestAPasswordIsSentInTheClearOnlyIfThatIsAllowed(t *testing.T) {
	t.Parallel()
	s := &site{Site: syncs.NewSite(t)}
	const password = "correct horse"
	s.kafka = s.StartKafka(kfake.EnableSASL(), kfake.Superuser("PLAIN", "sync", password))
	s.kafka.ClientOptions = []kgo.Opt{kgo.SASL(plain.Auth{User: "sync", Pass: password}.AsMechanism())}
	flags := []string{"--sasl-mechanism=plain", "--sasl-username=sync", "--sasl-password-file=" + s.File(password)}
	s.kafka.Sync(flags...).Refuses("would send the password in the clear")
	s.settle(s.kafka.Sync(append(flags, "--allow-plaintext-credentials")...).Run())
}
