//! Creates a Job's manifests in the shared cluster, and stands in for the kubelet that it lacks.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

use crate::support::{Case, Outcome, Running, cluster, eventually, program};

pub const NAME: &str = "bench";

/// A Job in a namespace of its own. It is suspended, or kwok would pretend to run its pods.
pub struct Job {
    pub namespace: String,
    pub workload: String,
    pub manifests: Vec<Json>,
    /// Where the user stands.
    pub case: Case,
}

pub fn manifests(printed: &Outcome) -> Vec<Json> {
    serde_saphyr::from_multiple(&printed.exits(0).stdout).unwrap()
}

pub fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Json) -> &str {
    value.as_str().unwrap()
}

fn collection(object: &Json) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version == "v1" { "api" } else { "apis" };
    let namespace = object["metadata"]["namespace"].as_str();
    let within = namespace.map_or(String::new(), |name| format!("/namespaces/{name}"));
    let kind = text(&object["kind"]).to_lowercase();
    format!("/{root}/{version}{within}/{kind}s")
}

impl Job {
    pub fn create(case: Case, flags: &[&str]) -> Job {
        let namespace = cluster().namespace();
        let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        cluster().patch(
            &format!("/api/v1/namespaces/{namespace}"),
            json!({"metadata": {"labels": restricted}}),
        );
        let fixed = ["job", "scenario.yaml", "--name", NAME, "-n", &namespace];
        let job = Job {
            manifests: manifests(&case.perfdsl(&[&fixed, flags].concat())),
            workload: format!("{NAME}-{namespace}-load"),
            case: case.on_cluster(),
            namespace,
        };
        job.manifests.iter().for_each(Job::send);
        job.await_roles();
        job
    }

    fn send(manifest: &Json) {
        let mut object = manifest.clone();
        if object["kind"] == "Job" {
            object["spec"]["suspend"] = true.into();
        }
        cluster().create(&(collection(&object) + "?fieldValidation=Strict"), object);
    }

    /// The API server learns of a role a moment after it is made.
    fn await_roles(&self) {
        for role in self.manifests.iter().filter(|m| m["rules"].is_array()) {
            let rule = &role["rules"][0];
            let mut spec =
                json!({"user": format!("system:serviceaccount:{}:{NAME}", self.namespace)});
            match rule["nonResourceURLs"][0].as_str() {
                Some(path) => spec["nonResourceAttributes"] = json!({"path": path, "verb": "get"}),
                None => {
                    spec["resourceAttributes"] = json!({
                        "namespace": role["metadata"]["namespace"], "group": rule["apiGroups"][0],
                        "resource": rule["resources"][0], "name": rule["resourceNames"][0],
                        "verb": rule["verbs"][0],
                    })
                }
            }
            let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            eventually("the role holds", || {
                cluster().create(reviews, json!({"spec": spec}))["status"]["allowed"] == true
            });
        }
    }

    fn path(&self) -> String {
        format!("/apis/batch/v1/namespaces/{}/jobs/{NAME}", self.namespace)
    }

    pub fn delete(&self) {
        cluster().delete(&self.path());
        eventually("the Job is gone", || cluster().get(&self.path()).is_none());
    }

    pub fn create_again(&self) {
        Job::send(self.manifests.last().unwrap());
    }

    pub fn core(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    pub fn in_workload(&self, plural: &str) -> Vec<Json> {
        let path = format!("/api/v1/namespaces/{}/{plural}", self.workload);
        cluster().list(&(path + "?labelSelector=perfdsl.dev/run"))
    }

    pub fn collect(&self, flags: &[&str]) -> Outcome {
        (self.case).perfdsl(&[&["collect", NAME, "-n", &self.namespace], flags].concat())
    }

    /// Starts a pod's container from what the API server holds, as the Job's ServiceAccount.
    pub fn pod(&self, index: usize) -> Running {
        let job = cluster().get(&self.path()).unwrap();
        let template = &job["spec"]["template"];
        let mut admitted = template.clone();
        admitted["metadata"]["name"] = "admitted".into();
        cluster().create(&self.core("pods?dryRun=All"), admitted);

        let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
        let mut case = self.mount(pod, container);
        case = case.file(
            "kubeconfig",
            &self.kubeconfig(text(&pod["serviceAccountName"])),
        );
        let mut variables = Vec::new();
        for variable in items(&container["env"]) {
            let from = &variable["valueFrom"];
            let value = match (
                from["fieldRef"]["fieldPath"].as_str(),
                &from["secretKeyRef"],
            ) {
                (Some(path), _) => {
                    text(&template["metadata"]["labels"][path.split('\'').nth(1).unwrap()]).into()
                }
                (_, Json::Null) => expand(text(&variable["value"]), &variables),
                (_, key) => String::from_utf8(self.value("secrets", key, &key["key"])).unwrap(),
            };
            variables.push((text(&variable["name"]).to_owned(), value));
        }
        if job["spec"]["completionMode"] == "Indexed" {
            variables.push(("JOB_COMPLETION_INDEX".into(), index.to_string()));
        }
        assert_eq!(container["command"], json!(["perfdsl"]));
        let mut command = case.command(program());
        let arguments = items(&container["args"]).iter();
        command
            .args(arguments.map(|word| expand(text(word), &variables)))
            .envs(variables)
            .env("KUBECONFIG", case.path("kubeconfig"))
            .env("TMPDIR", case.path(""))
            .env("RUST_LOG", "warn,perfdsl::cluster::client=trace");
        Running::start(&mut command, case)
    }

    /// A working directory with the projected volume, whose top entries are links as a kubelet's are.
    fn mount(&self, pod: &Json, container: &Json) -> Case {
        let volumes = items(&pod["volumes"]);
        let volume = volumes.iter().find(|v| v["projected"].is_object()).unwrap();
        let mounts = items(&container["volumeMounts"]);
        let mount = mounts.iter().find(|m| m["name"] == volume["name"]).unwrap();
        let working = format!("{}/", text(&container["workingDir"]));
        let folder = text(&mount["mountPath"]).strip_prefix(&working).unwrap();
        let mut case = Case::empty();
        for source in items(&volume["projected"]["sources"]) {
            let (kind, source) = source.as_object().unwrap().iter().next().unwrap();
            for item in items(&source["items"]) {
                let bytes = self.value(&(kind.to_lowercase() + "s"), source, &item["key"]);
                let path = format!("{folder}/..data/{}", text(&item["path"]));
                case = case.bytes(&path, bytes);
                let mode = item["mode"].as_u64().unwrap_or(0o644) as u32;
                fs::set_permissions(case.path(&path), fs::Permissions::from_mode(mode)).unwrap();
                let top = text(&item["path"]).split('/').next().unwrap();
                _ = symlink(
                    format!("..data/{top}"),
                    case.path(&format!("{folder}/{top}")),
                );
            }
        }
        case
    }

    fn value(&self, plural: &str, holder: &Json, key: &Json) -> Vec<u8> {
        let object = cluster().get(&self.core(&format!("{plural}/{}", text(&holder["name"]))));
        let (object, key) = (object.unwrap(), text(key));
        match object["data"][key].as_str() {
            Some(plain) if plural == "configmaps" => plain.into(),
            coded => (BASE64_STANDARD
                .decode(coded.or(object["binaryData"][key].as_str()).unwrap()))
            .unwrap(),
        }
    }

    fn kubeconfig(&self, account: &str) -> String {
        let path = self.core(&format!("serviceaccounts/{account}/token"));
        let token = cluster().create(&path, json!({"spec": {}}))["status"]["token"].take();
        let admin = fs::read(cluster().kubeconfig()).unwrap();
        let mut config: Json = serde_json::from_slice(&admin).unwrap();
        config["users"][0]["user"] = json!({"token": token});
        config.to_string()
    }
}

/// `$(NAME)` is that variable if there is one, and `$$` is `$`.
fn expand(word: &str, variables: &[(String, String)]) -> String {
    let pieces = word.split("$$").map(|piece| {
        (variables.iter()).fold(piece.to_owned(), |piece, (name, value)| {
            piece.replace(&format!("$({name})"), value)
        })
    });
    pieces.collect::<Vec<_>>().join("$")
}
