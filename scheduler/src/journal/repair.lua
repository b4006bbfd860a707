-- Checks the fence, and moves a damaged journal's records to another key, but for its first few.
-- KEYS: owner, sequence, campaigns, the journal, the other key.
-- ARGV: token, expected sequence number, the campaign, how many records to keep.
if redis.call('GET', KEYS[1]) ~= ARGV[1] or (redis.call('GET', KEYS[2]) or '0') ~= ARGV[2] then
  return 0
end
local kept = tonumber(ARGV[4])
if kept == 0 then
  -- The name is freed last, or a refused RENAME would leave these records in front of the next campaign's.
  if redis.call('EXISTS', KEYS[4]) == 1 then
    redis.call('RENAME', KEYS[4], KEYS[5])
  end
  redis.call('SREM', KEYS[3], ARGV[3])
else
  for _ = kept + 1, redis.call('LLEN', KEYS[4]) do
    -- The record is taken off first, since a full Redis refuses a script whose first write takes memory.
    local record = redis.call('RPOP', KEYS[4])
    local saved = redis.pcall('LPUSH', KEYS[5], record)
    if type(saved) == 'table' then
      -- Redis does not undo the writes of a script that fails.
      redis.call('RPUSH', KEYS[4], record)
      return saved
    end
  end
end
redis.call('INCR', KEYS[2])
return 1
