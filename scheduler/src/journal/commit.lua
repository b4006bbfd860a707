-- Checks the fence, renews the lease and stores the changes, in one step. Records stay opaque to Lua.
-- KEYS: owner, lease, sequence, campaigns, then one journal for each change.
-- ARGV: token, expected sequence number, lease in ms, then for each change a campaign and a record ('' deletes).
-- Returns 0 if the fence refuses, 1 if stored, and 2 if stored although Redis is full.
if redis.call('GET', KEYS[1]) ~= ARGV[1] or (redis.call('GET', KEYS[3]) or '0') ~= ARGV[2] then
  return 0
end
local is_full = false
if ARGV[3] == '0' then
  redis.call('DEL', KEYS[2])
else
  local refusal = redis.pcall('SET', KEYS[2], ARGV[1], 'PX', ARGV[3]).err
  if refusal then
    if not string.find(refusal, 'OOM', 1, true) then
      return redis.error_reply(refusal)
    end
    -- A Redis that is full refuses a script's first write only if that takes memory, and never its later ones.
    is_full = true
    redis.call('DEL', KEYS[2])
    redis.call('SET', KEYS[2], ARGV[1], 'PX', ARGV[3])
  end
end
if #KEYS > 4 then
  redis.call('INCR', KEYS[3])
end
for change = 1, #KEYS - 4 do
  local campaign, record = ARGV[2 + 2 * change], ARGV[3 + 2 * change]
  if record == '' then
    redis.call('SREM', KEYS[4], campaign)
    redis.call('UNLINK', KEYS[4 + change])
  else
    redis.call('SADD', KEYS[4], campaign)
    redis.call('RPUSH', KEYS[4 + change], record)
  end
end
return is_full and 2 or 1
