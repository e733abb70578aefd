// Stand-in plays a controller's pod in the tests that need a real kubelet. It serves metrics and
// profiles on the kinds of port that controllers have, and crashes or drains when it is told to.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	_ "net/http/pprof"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

var (
	started = time.Now()
	work    atomic.Int64
	// The user of the latest token that the protected port accepted.
	lastUser atomic.Value
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func metrics(out http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(out, "# TYPE work_total counter\nwork_total %d\n", work.Load())
	fmt.Fprintf(out, "# TYPE process_start_time_seconds gauge\nprocess_start_time_seconds %.3f\n",
		float64(started.UnixMilli())/1000)
	if user := lastUser.Load(); user != nil {
		fmt.Fprintf(out, "# TYPE last_user gauge\nlast_user{name=%q} 1\n", user)
	}
}

// spike holds 64 MiB for too short a time for a sample to see it.
func spike(http.ResponseWriter, *http.Request) {
	runtime.KeepAlive(bytes.Repeat([]byte{1}, 64<<20))
	debug.FreeOSMemory()
}

// review asks the API server whose token this is. An invalid one has no user.
func review(token string) string {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(account + "ca.crt")))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	body := must(json.Marshal(map[string]any{"spec": map[string]string{"token": token}}))
	url := "https://" + server + "/apis/authentication.k8s.io/v1/tokenreviews"
	request := must(http.NewRequest("POST", url, bytes.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+string(must(os.ReadFile(account+"token"))))
	request.Header.Set("Content-Type", "application/json")
	reply := must(transport.RoundTrip(request))
	defer reply.Body.Close()
	var result struct {
		Status struct{ User struct{ Username string } }
	}
	if err := json.NewDecoder(reply.Body).Decode(&result); err != nil {
		log.Print(reply.Status, err)
	}
	return result.Status.User.Username
}

func protected(out http.ResponseWriter, request *http.Request) {
	user := review(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
	if user == "" {
		http.Error(out, "Unauthorized", http.StatusUnauthorized)
		return
	}
	lastUser.Store(user)
	http.DefaultServeMux.ServeHTTP(out, request)
}

func main() {
	exit := flag.Int("exit", 0, "crash at once with this status")
	drain := flag.Duration("drain", 0, "how long to go on after SIGTERM")
	flag.Parse()
	if *exit != 0 {
		log.Print("cannot open the ledger")
		os.Exit(*exit)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	http.HandleFunc("/metrics", metrics)
	http.HandleFunc("/work", func(http.ResponseWriter, *http.Request) { work.Add(1) })
	http.HandleFunc("/spike", spike)

	// httptest brings a self-signed certificate.
	secure := &httptest.Server{
		Listener: must(net.Listen("tcp", ":8443")),
		Config:   &http.Server{Handler: http.HandlerFunc(protected)},
	}
	secure.StartTLS()
	// The API server cannot dial the first. The second comes last, since it tells readiness.
	for _, address := range []string{"127.0.0.1:6060", ":8080"} {
		go http.Serve(must(net.Listen("tcp", address)), nil)
	}
	<-stop
	time.Sleep(*drain)
}
