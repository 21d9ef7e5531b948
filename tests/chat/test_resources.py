import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dragoman
import numpy as np
import pytest
from chat.tiny import PROMPT
from dragoman import ChatModel, ContextOverflowError, InputError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads affinity and /proc")


def thread_ids():
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}


@linux_only
def test_the_default_respects_the_affinity_mask(tiny_folder):
    code = (
        "import os, sys; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import dragoman;"
        "print(dragoman.system_info()['threads'], dragoman.ChatModel(sys.argv[1]).info['threads'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tiny_folder]).split() == [b"1"] * 2


@linux_only
@pytest.mark.parametrize(("cores", "threads"), [(2, 2), (2.5, 2), (1.5, 1), (0.5, 1)])
def test_the_default_respects_a_container_quota(cores, threads, tmp_path):
    """Fake limit files of both cgroup versions cover the real ones, in a private namespace."""
    quota = int(cores * 100_000)
    limits = {
        "cgroup.controllers": "cpu",
        "cpu.max": f"{quota} 100000",
        "cpu.cfs_quota_us": str(quota),
        "cpu.cfs_period_us": "100000",
    }
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        folder = tmp_path / controllers.partition(",")[0] / group.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in limits.items():
            (folder / name).write_text(text)

    script = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
    contained = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*contained, "true"]).returncode:
        pytest.skip("private mount namespaces are not permitted here")
    code = "import dragoman; print(dragoman.system_info()['threads'])"
    found = subprocess.check_output([*contained, sys.executable, "-c", code])
    assert int(found) == min(threads, len(os.sched_getaffinity(0)))


def test_thread_counts_are_read_back_and_change_no_result(tiny, tiny_folder):
    assert tiny.info["threads"] == tiny.info["prompt_threads"] == dragoman.system_info()["threads"]
    for threads, prompt_threads in ((1, 3), (3, 1)):
        with ChatModel(tiny_folder, threads=threads, prompt_threads=prompt_threads) as model:
            assert (model.info["threads"], model.info["prompt_threads"]) == (
                threads,
                prompt_threads,
            )
            np.testing.assert_array_equal(model.logits(PROMPT), tiny.logits(PROMPT))


@linux_only
def test_cpu_set_and_priority_bind_only_the_models_threads(tiny_folder):
    allowed, niceness = os.sched_getaffinity(0), os.getpriority(os.PRIO_PROCESS, 0)
    before = thread_ids()
    with ChatModel(tiny_folder, cpus=str(max(allowed)), priority="low") as model:
        model.logits(PROMPT)
        assert model.info["threads"] == 1
        started = thread_ids() - before
        assert started
        for thread in started:
            assert os.sched_getaffinity(thread) == {max(allowed)}
            assert os.getpriority(os.PRIO_PROCESS, thread) > min(niceness, 0)
    assert (os.sched_getaffinity(0), os.getpriority(os.PRIO_PROCESS, 0)) == (allowed, niceness)


@linux_only
def test_models_share_one_budget_of_workers(tiny, tiny_folder):
    tiny.logits(PROMPT)
    before = thread_ids()
    models = [ChatModel(tiny_folder) for _ in range(4)]
    for model in models:
        model.logits(PROMPT)
    assert len(thread_ids() - before) <= len(models)


def test_an_idle_model_uses_no_cpu(tiny):
    tiny.complete(PROMPT, max_tokens=5)
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - before < 0.05


def test_a_capped_cache_evicts_old_prompts_and_refuses_one_that_cannot_fit(tiny, tiny_folder):
    with ChatModel(tiny_folder, cache_bytes=200_000) as model:
        for token in range(12):
            prompt = [token] * 300
            assert model.complete(prompt, max_tokens=5).tokens == (
                tiny.complete(prompt, max_tokens=5).tokens
            )
        assert model.complete([0] * 300, max_tokens=1).usage.cached_tokens == 0
        assert model.info["cache_bytes"] == 200_000
        with pytest.raises(ContextOverflowError):
            model.complete([1] * 5000)


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 0},
        {"threads": 10**6},
        {"cpus": "3-"},
        {"cpus": "9999"},
        {"priority": "urgent"},
        {"precision": "int3"},
        {"cache_bits": 4},
        {"context_size": 0},
        {"n_ctx": 512},
    ],
    ids=str,
)
def test_bad_load_options_are_refused_by_name(options, tiny_folder):
    with pytest.raises(InputError, match=next(iter(options))):
        ChatModel(tiny_folder, **options)


def test_completions_give_way_until_one_is_missed(tiny):
    def cached(letter):
        return tiny.complete(letter * 60, max_tokens=1).usage.cached_tokens > 50

    assert list(map(cached, "aab")) == [False, True, False]
    assert list(map(cached, "abcab")) == [False, True, False, True, True]


def test_a_chat_stays_cached_beside_other_prompts(tiny):
    messages = [{"role": "user", "content": "a" * 60}]
    tiny.chat(messages, max_tokens=1)
    for letter in "bc":
        tiny.complete(letter * 60, max_tokens=1)
        tiny.chat([{"role": "user", "content": letter * 60}], max_tokens=1)
    assert tiny.chat(messages, max_tokens=1).usage.cached_tokens > 60
