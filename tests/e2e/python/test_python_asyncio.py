"""The blocking classes run the same code, so this covers what is asyncio's own."""

import asyncio

import pytest

import sandgate
from python_rig import Wire
from sandgate import Job
from support.product import wait_for


@pytest.mark.parametrize("name", ["Client", "Sandbox", "Stream"])
def test_both_kinds_have_the_same_methods(name):
    blocking, twin = ({member for member in dir(getattr(sandgate, prefix + name))
                       if not member.startswith("_")} for prefix in ("", "Async"))
    assert blocking - {"job_id", "key", "denial"} == twin


def test_run_stream_map_and_sandbox(broker):
    async def main():
        async with broker.async_client() as client, client.sandbox() as sandbox:
            waited, _ = await asyncio.gather(
                sandbox.run(shell="until [ -s go ]; do sleep 0.02; done; cat go"),
                sandbox.write_file("go", "now"))
            assert waited.stdout == "now"
            async with client.stream(["cat"], stdin="€" * 1_000_000) as stream:
                assert "".join([output.text async for output in stream]) == "€" * 1_000_000
            jobs = [Job(["echo", "-n", str(number)]) for number in range(10)]
            assert "".join([result.stdout async for result in client.map(jobs)]) == "0123456789"
            with pytest.raises(sandgate.NotFoundError):
                await client.run(["true"], profile="none")

    asyncio.run(main())


@pytest.mark.parametrize("has_begun", [False, True])
def test_cancelling_a_task_cancels_its_job(broker, has_begun):
    label = f"cancelled-{has_begun}"

    async def main():
        async with broker.async_client() as client:
            task = asyncio.create_task(client.run(["sleep", "1000"], id=label))
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if has_begun:
                await asyncio.to_thread(wait_for, lambda: broker.jobs_called(label))
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert (await client.run(["true"])).ok

    asyncio.run(main())
    assert [broker.verdict_of(job) for job in broker.jobs_called(label)] == ["cancelled"]


def test_tasks_that_share_a_broken_connection_all_resume(broker):
    async def main(wire):
        async with broker.async_client(address=wire.address) as client:
            wire.cuts_after_bytes = 5_000_000
            results = await asyncio.gather(*(client.run(["seq", "500000"]) for _ in range(3)))
        expected = "".join(f"{number}\n" for number in range(1, 500001))
        assert all(result.stdout == expected for result in results)

    with Wire(broker) as wire:
        asyncio.run(main(wire))
        assert wire.connections > 1


def test_the_blocking_client_works_inside_a_running_loop(client):
    async def notebook_cell():
        return [result.stdout for result in client.map([Job(["echo", "a"]), Job(["echo", "b"])])]

    assert asyncio.run(notebook_cell()) == ["a\n", "b\n"]
