-- wrk URL -- BODY EXPECTED: posts BODY, and counts the replies that are not 200 or lack the text EXPECTED.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, wrk.body, expected, wrong = "POST", args[1], args[2], 0
end

function response(status, _, body)
  if status ~= 200 or not body:find(expected, 1, true) then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local bad = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do bad = bad + thread:get("wrong") end
  print(string.format('{"calls": %d, "seconds": %f, "p99_ms": %f, "bad": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1000, bad))
end
