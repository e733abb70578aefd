// Leaky is a controller for the tests. It keeps a worker with a buffer for each pod, and with
// LEAK=true it forgets to stop that worker when the pod goes.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const bufferBytes = 1 << 20

type pod struct {
	Metadata struct{ UID string }
}

type controller struct {
	client      *http.Client
	pods, token string
	leak        bool
	started     time.Time

	lock    sync.Mutex
	workers map[string]chan struct{}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// connect reads a kubeconfig that is JSON and holds a token, as a sandbox's does.
func connect(kubeconfig, namespace string) *controller {
	var config struct {
		Clusters []struct {
			Cluster struct {
				Server    string
				Authority []byte `json:"certificate-authority-data"`
			}
		}
		Users []struct{ User struct{ Token string } }
	}
	if err := json.Unmarshal(must(os.ReadFile(kubeconfig)), &config); err != nil {
		log.Fatal(err)
	}
	cluster, roots := config.Clusters[0].Cluster, x509.NewCertPool()
	roots.AppendCertsFromPEM(cluster.Authority)
	pods := cluster.Server + "/api/v1/pods"
	if namespace != "" {
		pods = cluster.Server + "/api/v1/namespaces/" + namespace + "/pods"
	}
	return &controller{
		client:  &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
		pods:    pods,
		token:   config.Users[0].User.Token,
		leak:    os.Getenv("LEAK") == "true",
		started: time.Now(),
		workers: map[string]chan struct{}{},
	}
}

func (c *controller) get(query string) *http.Response {
	request := must(http.NewRequest("GET", c.pods+query, nil))
	request.Header.Set("Authorization", "Bearer "+c.token)
	reply := must(c.client.Do(request))
	if reply.StatusCode != http.StatusOK {
		log.Fatal(reply.Status)
	}
	return reply
}

// watch follows the pods, and resumes where it was when the server hangs up.
func (c *controller) watch() {
	for version := ""; ; {
		reply := c.get("?watch=true&resourceVersion=" + version)
		for events := json.NewDecoder(reply.Body); ; {
			var event struct {
				Type   string
				Object struct {
					Metadata struct{ UID, ResourceVersion string }
				}
			}
			if events.Decode(&event) != nil {
				break
			}
			version = event.Object.Metadata.ResourceVersion
			c.reconcile(event.Type, event.Object.Metadata.UID)
		}
		reply.Body.Close()
	}
}

func (c *controller) reconcile(event, uid string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	switch stop := c.workers[uid]; {
	case event == "ADDED" && stop == nil:
		c.workers[uid] = make(chan struct{})
		go work(newBuffer(), c.workers[uid])
	case event == "DELETED" && stop != nil:
		delete(c.workers, uid)
		if !c.leak {
			stop <- struct{}{}
		}
	}
}

//go:noinline
func newBuffer() []byte {
	buffer := make([]byte, bufferBytes)
	for at := range buffer {
		buffer[at] = 1
	}
	return buffer
}

func work(buffer []byte, stop chan struct{}) {
	<-stop
	runtime.KeepAlive(buffer)
}

// isCurrent reports whether there is a worker for each pod and no other.
func (c *controller) isCurrent() bool {
	reply := c.get("")
	defer reply.Body.Close()
	var list struct{ Items []pod }
	if err := json.NewDecoder(reply.Body).Decode(&list); err != nil {
		log.Fatal(err)
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, pod := range list.Items {
		if c.workers[pod.Metadata.UID] == nil {
			return false
		}
	}
	return len(list.Items) == len(c.workers)
}

// metrics first waits for the watch, so that its figures do not depend on the machine's speed.
func (c *controller) metrics(out http.ResponseWriter, _ *http.Request) {
	for !c.isCurrent() {
		time.Sleep(20 * time.Millisecond)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	write := func(name, kind string, value any) {
		fmt.Fprintf(out, "# TYPE %s %s\n%s %v\n", name, kind, name, value)
	}
	write("go_goroutines", "gauge", runtime.NumGoroutine())
	// What the runtime holds of the system's memory, which needs no /proc.
	write("process_resident_memory_bytes", "gauge", memory.Sys-memory.HeapReleased)
	write("process_cpu_seconds_total", "counter", float64(usage.Utime.Nano()+usage.Stime.Nano())/1e9)
	write("process_start_time_seconds", "gauge", c.started.Unix())
}

func main() {
	port := flag.String("port", "0", "the loopback port for metrics and profiles")
	namespace := flag.String("namespace", "", "the namespace to watch, or else all")
	flag.Parse()
	c := connect(os.Getenv("KUBECONFIG"), *namespace)
	go c.watch()
	http.HandleFunc("/metrics", c.metrics)
	listener := must(net.Listen("tcp", "127.0.0.1:"+*port))
	fmt.Printf("http://%s/metrics\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
