-- Forwards CT series, outlines, measurements and slides to the modality "ecorad" once each is stable.
-- Name this file under LuaScripts in Orthanc's configuration; see docs/deploy.md.

local MODALITY = 'ecorad'
local SEND_EVERY_CT = true -- false if the node fetches the CTs that it needs, with fetch_from

local WANTED = {
  ['1.2.840.10008.5.1.4.1.1.2'] = SEND_EVERY_CT,
  ['1.2.840.10008.5.1.4.1.1.2.1'] = SEND_EVERY_CT, -- enhanced
  ['1.2.840.10008.5.1.4.1.1.2.2'] = SEND_EVERY_CT, -- legacy converted
  ['1.2.840.10008.5.1.4.1.1.66.4'] = true, -- segmentation
  ['1.2.840.10008.5.1.4.1.1.66.7'] = true, -- label map
  ['1.2.840.10008.5.1.4.1.1.481.3'] = true, -- RT structure set
  ['1.2.840.10008.5.1.4.1.1.77.1.6'] = true, -- whole slide
  ['1.2.840.10008.5.1.4.1.1.88.22'] = true, -- a viewer's measurements: enhanced SR
  ['1.2.840.10008.5.1.4.1.1.88.33'] = true, -- comprehensive SR
  ['1.2.840.10008.5.1.4.1.1.88.34'] = true, -- comprehensive 3D SR
  ['1.2.840.10008.5.1.4.1.1.11.1'] = true, -- presentation state
}

local function get(address)
  return ParseJson(RestApiGet(address) or '{}') -- it may have been deleted meanwhile
end

-- Orthanc never tries a failed job again by itself.
local function resend_failed(title)
  for _, job in ipairs(get('/jobs?expand')) do
    local ours = job.Type == 'DicomModalityStore' and job.Content.RemoteAet == title
    if ours and job.State == 'Failure' then
      RestApiPost('/jobs/' .. job.ID .. '/resubmit', '')
    end
  end
end

function OnStableSeries(series)
  local title = get('/modalities?expand')[MODALITY].AET
  resend_failed(title)
  local chosen = {}
  for _, instance in ipairs(get('/series/' .. series).Instances or {}) do
    local about = get('/instances/' .. instance .. '/metadata?expand')
    -- Whatever the node has sent must not go back to it.
    if WANTED[about.SopClassUid or ''] and about.RemoteAET ~= title then
      table.insert(chosen, instance)
    end
  end
  if #chosen > 0 then
    local job = { Resources = chosen, Synchronous = false }
    RestApiPost('/modalities/' .. MODALITY .. '/store', DumpJson(job, true))
  end
end
