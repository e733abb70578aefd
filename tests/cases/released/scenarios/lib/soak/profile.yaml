description: Profiles the controller in this phase, if the parameter `profiles` asks for that.

params:
  length: {default: 5s, type: duration, help: Of a CPU profile}
steps:
  - profile: controller
    when: len(profiles) > 0
    kinds: "{{ profiles }}"
    for: max(length, 1s)
