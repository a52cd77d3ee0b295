"""What each program's lines and records mean. To add a format, write a `Format` in a new module and list it here."""

from perfbisect.readers.formats.base import Format
from perfbisect.readers.formats.batched_bench import BatchedBench
from perfbisect.readers.formats.chat_summary import ChatSummary
from perfbisect.readers.formats.llama_bench import LlamaBench
from perfbisect.readers.formats.ollama import Ollama
from perfbisect.readers.formats.server_response import ServerResponse
from perfbisect.readers.formats.timing_lines import TimingLines

FORMATS: tuple[type[Format], ...] = (LlamaBench, TimingLines, ChatSummary, ServerResponse, BatchedBench, Ollama)
