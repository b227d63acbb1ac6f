package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/testenv"
)

// certificate makes one that is its own CA, for servers on loopback and their clients.
func certificate(t *testing.T) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "loopback"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	cert, key = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	require.NoError(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return cert, key
}

// mutualTLS is a server's side.
func mutualTLS(t *testing.T, cert, key string) *tls.Config {
	c, err := (&config.TLS{CA: config.Path(cert), Cert: config.Path(cert), Key: config.Path(key)}).Load()
	require.NoError(t, err)
	c.ClientCAs = c.RootCAs
	c.ClientAuth = tls.RequireAndVerifyClientCert
	c.NextProtos = []string{"h2"}
	return c
}

// terminateTLS stands in front of the dev server, which has no TLS of its own.
func terminateTLS(t *testing.T, c *tls.Config, upstream string) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", c)
	require.NoError(t, err)
	return testenv.Forward(t, listener, func() string { return upstream })
}

func TestEveryServerCanDemandTLS(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t)
	port := testenv.FreePort(t)
	w := prepare(t, plainTable, plainModel, ownMySQL(testenv.UsualGTIDs(), "--ssl-ca="+cert, "--ssl-cert="+cert, "--ssl-key="+key), func(w *world) {
		w.server = testenv.StartRedis(t, fmt.Sprint("tls-port ", port), "tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert)
		w.redis = w.server.Client
	})
	w.exec(fmt.Sprintf("ALTER USER %s REQUIRE X509", w.name))
	redisURL := strings.Replace(testenv.RedisURL(fmt.Sprint("127.0.0.1:", port)), "redis:", "rediss:", 1)
	w.sections["mysql"] = fmt.Sprintf("{url: %q}", w.mysql.URL(w.name)+"?tls=true")
	w.sections["redis"] = fmt.Sprintf("{url: %q}", redisURL)
	w.Configure(w.config())
	output, code := w.cli("doctor")
	require.Equal(t, 1, code)
	require.Equal(t, 2, strings.Count(output, "unknown authority"), output) // neither server is trusted

	files := fmt.Sprintf("tls: {ca: %s, cert: %[1]s, key: %s}", cert, key)
	w.sections["mysql"] = fmt.Sprintf("{url: %q, %s}", w.mysql.URL(w.name), files)
	w.sections["redis"] = fmt.Sprintf("{url: %q, %s}", redisURL, files)
	w.sections["temporal"] = "{}"
	w.Env = []string{
		"TEMPORAL_ADDRESS=" + terminateTLS(t, mutualTLS(t, cert, key), w.temporal.Address()),
		"TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + cert, "TEMPORAL_TLS_CLIENT_CERT_PATH=" + cert, "TEMPORAL_TLS_CLIENT_KEY_PATH=" + key,
	}
	w.Configure(w.config())
	w.Start()
	w.commit("INSERT INTO t VALUES (1, 1)")
	w.requireFresh()
}

func TestTheTemporalAPIKeyIsSentAndNeverShown(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t)
	var sent atomic.Value
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(mutualTLS(t, cert, key))), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		sent.Store(strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), ""))
		return status.Error(codes.PermissionDenied, "this stand-in lets nobody in")
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	w := prepare(t, plainTable, plainModel, section("temporal", fmt.Sprintf(`{address: %q, api_key: "${KEY}", tls: {ca: %s, cert: %[2]s, key: %s}}`, listener.Addr(), cert, key)))
	w.Env = []string{"KEY=a-secret-key"}
	output, _ := w.cli("doctor")
	require.Equal(t, "Bearer a-secret-key", sent.Load())
	require.Contains(t, output, "lets nobody in")
	require.NotContains(t, output, "a-secret-key")
}

func TestDoctorAndServeReportEveryProblemWithItsFix(t *testing.T) {
	t.Parallel()
	w := prepare(t, "CREATE TABLE orders (id INT PRIMARY KEY, user_id INT, status TEXT)", `
  a: {table: order, key: "a:{id}", strategy: upsert}
  b: {table: orders, key: "b:{idd}", strategy: upsert}
  c: {table: orders, key: "c:{user_id}", strategy: set, member: "{id}"}`,
		ownMySQL(false, "--binlog-row-metadata=MINIMAL", "--binlog-format=MIXED", "--binlog-do-db=other"),
		section("temporal", fmt.Sprintf("{address: %q, namespace: nowhere}", sharedTemporal().Address())))
	needed := map[bool]string{false: "CREATE", true: "INSERT"}[testenv.MariaDB()]
	w.exec(fmt.Sprintf("REVOKE REPLICATION SLAVE ON *.* FROM %s; REVOKE %s ON unstale_marker FROM %[1]s", w.name, needed))
	require.NoError(t, w.redis.Do(ctx, "acl", "setuser", "unstale", "resetkeys", "~unstale:*").Err())
	persist := map[bool]string{false: "SET PERSIST", true: "SET GLOBAL"}[testenv.MariaDB()]
	for _, command := range []string{"doctor", "serve"} {
		output, code := w.cli(command)
		require.Equal(t, 1, code, output)
		for _, want := range []string{
			"binlog_row_metadata is MINIMAL; run " + persist + " binlog_row_metadata = 'FULL'",
			"binlog_format is MIXED; run " + persist + " binlog_format = 'ROW'",
			fmt.Sprintf("GRANT REPLICATION SLAVE ON *.* TO '%s'@'%%'", w.name),
			fmt.Sprintf("GRANT CREATE, SELECT, INSERT, UPDATE ON `%s`.`unstale_marker`", w.name),
			`unstale.yaml:6: models.a.table: unknown table "order"; did you mean "orders"?`,
			`unstale.yaml:7: models.b.key.0: in ` + w.name + `.orders: unknown column "idd"; did you mean "id"?`,
			"are kept out of the binlog", "CREATE INDEX idx_user_id ON", `keys that start with "c:"`, "ACL SETUSER unstale",
			"temporal operator namespace create --namespace nowhere",
		} {
			require.Contains(t, output, want)
		}
		require.NotContains(t, output, testenv.Password)
	}
}

func TestASecondInstanceCannotShareADataDir(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel)
	output, code := w.cli("serve")
	require.Equal(t, 1, code)
	require.Contains(t, output, "address already in use")
	other := w.instance()
	other.Configure(w.config() + "data_dir: " + filepath.Join(w.Dir, ".unstale"))
	refusal, _ := other.Command("serve").CombinedOutput()
	require.Contains(t, string(refusal), "another unstale is using")
}
