//! A pod's effective resource request, as the scheduler adds it up.

use super::json::Raw;
use super::parse_quantity;
use super::status::State;

pub fn effective_request(pod: &State, resource: &str) -> f64 {
    let phase = pod.status.get("phase");
    if phase.is("Succeeded") || phase.is("Failed") {
        return 0.0;
    }
    // Whole billionths add up exactly, so that 100m and 200m equal 300m.
    let amount = |list: Raw| Some((parse_quantity(&list.get(resource).text())? * 1e9).round());
    let request =
        |container: Raw| amount(container.get("resources").get("requests")).unwrap_or(0.0);
    let of_containers = || {
        let (mut sidecars, mut starting) = (0.0, 0.0);
        for container in pod.spec.get("initContainers").items() {
            starting = f64::max(starting, sidecars + request(container));
            if container.get("restartPolicy").is("Always") {
                sidecars += request(container);
            }
        }
        let running: f64 = pod.spec.get("containers").items().map(request).sum();
        f64::max(starting, sidecars + running)
    };
    let own = amount(pod.spec.get("resources").get("requests")).unwrap_or_else(of_containers);
    (own + amount(pod.spec.get("overhead")).unwrap_or(0.0)) / 1e9
}
